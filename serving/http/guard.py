"""Who may call: the holder of a key, or where there are no keys, a program on this machine."""

import re
from collections.abc import Mapping

from nextwatch.serving.http.keys import Keys, Role, match
from nextwatch.serving.http.replies import Refusal

Headers = Mapping[bytes, bytes]

_LOOPBACK = re.compile(rb"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_FROM_PROXIES = frozenset(
    [b"forwarded", b"via", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto", b"x-real-ip"]
)
_REMEDY = "Create a key with `nextwatch keys create`, and send it as `Authorization: Bearer KEY`."


class Guard:
    def __init__(self, keys: Keys, *, is_public: bool) -> None:
        self._keys = keys
        self._demands_keys = is_public

    def check(self, headers: Headers, http_version: str, role: Role | None) -> str | None:
        """Raise a Refusal, or return the id of the caller's key. With no `role`, the call needs none."""
        host = headers.get(b"host", b"")
        if headers.get(b"origin") not in (None, b"http://" + host, b"https://" + host):
            raise Refusal(403, "A page on another site cannot call this server. Call it from your back end.")
        if role is None and self._demands_keys:
            return None
        known = self._keys.current()
        # For good, so that losing the file does not open a running server.
        self._demands_keys |= bool(known)
        if not self._demands_keys:
            # Another site can point its own DNS name at loopback, and is then the same origin.
            if not _LOOPBACK.fullmatch(host) or _is_proxied(headers, http_version):
                raise Refusal(403, f"With no keys, this server answers only direct calls to localhost. {_REMEDY}")
            return None
        if role is None:
            return None
        scheme, _, secret = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
        key = match(known, secret.strip()) if scheme.lower() == "bearer" else None
        if key is None:
            raise Refusal(401, f"The key is missing, unknown or revoked. {_REMEDY}", {"www-authenticate": "Bearer"})
        if not key.allows(role):
            raise Refusal(403, f"This call needs a key with the role {role}, and this key's is {key.role}.")
        return key.id


def _is_proxied(headers: Headers, http_version: str) -> bool:
    """A bare `proxy_pass` in nginx adds no header, but asks HTTP/1.0 to close, which it would anyway."""
    return not _FROM_PROXIES.isdisjoint(headers) or (http_version, headers.get(b"connection")) == ("1.0", b"close")
