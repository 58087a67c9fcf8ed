"""Refusing, before it is read, what a local server should not take."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

MAX_BODY_BYTES = 16 * 2**20

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Guard:
    """A page on another site can make a browser call loopback, directly or through its own DNS name."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = _refusal(scope["method"], Headers(scope=scope)) if scope["type"] == "http" else None
        answer = self._app if refusal is None else JSONResponse({"error": refusal[1]}, refusal[0])
        await answer(scope, receive, send)


def _refusal(method: str, headers: Headers) -> tuple[int, str] | None:
    host = headers.get("host", "")
    try:
        is_local = urlsplit(f"//{host}").hostname in _LOOPBACK
    except ValueError:
        is_local = False
    if not is_local or headers.get("origin", f"http://{host}") != f"http://{host}":
        return 403, "This server answers programs on its own machine only."
    if method != "POST":
        return None
    if "transfer-encoding" in headers:
        return 411, "Send the body with a Content-Length."
    if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        return 413, f"A body can have at most {MAX_BODY_BYTES // 2**20} MiB. Split it, or import a file."
    if not headers.get("content-type", "").lower().startswith("application/json"):
        return 415, "Send JSON, with the header Content-Type: application/json."
    return None
