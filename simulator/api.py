"""The two ways in which a simulated site reaches a real recommender."""

import json
import urllib.error
import urllib.request
from collections.abc import Mapping
from typing import Any, Literal, Protocol

import pyarrow as pa

from nextwatch.store.errors import NextwatchError, Unavailable
from nextwatch.store.ingest import import_rows
from nextwatch.store.ingest.live import MAX_BATCH_ROWS
from nextwatch.store.tables import Table
from nextwatch.store.workspace import Workspace

Call = Literal["recommend", "related"]

_TIMEOUT_SECONDS = 60


class Api(Protocol):
    def ask(self, call: Call, body: Mapping[str, Any]) -> Mapping[str, Any]:
        """The body and the answer are those of `POST /v1/CALL`."""

    def send(self, table: Table, rows: pa.Table) -> None:
        """Write live rows, and return once requests see them."""

    def refresh(self) -> None:
        """Do now what a server does by itself as time passes."""


class InProcess:
    """`recommender` is a `nextwatch.serving.Recommender` on the workspace."""

    def __init__(self, recommender: Any, workspace: Workspace) -> None:
        self._recommender, self._workspace = recommender, workspace

    def ask(self, call: Call, body: Mapping[str, Any]) -> Mapping[str, Any]:
        return getattr(self._recommender, call)(**body).to_dict()

    def send(self, table: Table, rows: pa.Table) -> None:
        if errors := import_rows(self._workspace, table, rows, live=True).errors:
            raise _rejected(table, errors[0].reason)

    def refresh(self) -> None:
        self._recommender.refresh()


class OverHttp:
    """A server at a `url` such as http://127.0.0.1:8000. It keeps real time, so the run must too."""

    def __init__(self, url: str, key: str | None = None) -> None:
        self._url = url.rstrip("/")
        self._headers = {"content-type": "application/json"} | ({"authorization": f"Bearer {key}"} if key else {})
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(self, call: Call, body: Mapping[str, Any]) -> Mapping[str, Any]:
        return self._post(call, body)

    def send(self, table: Table, rows: pa.Table) -> None:
        for batch in rows.to_batches(MAX_BATCH_ROWS):
            if errors := self._post(table, batch.to_pylist())["errors"]:
                raise _rejected(table, errors[0]["reason"])

    def refresh(self) -> None:
        pass

    def _post(self, path: str, body: object) -> Any:
        url, data = f"{self._url}/v1/{path}", json.dumps(body, default=str).encode()
        try:
            with self._opener.open(urllib.request.Request(url, data, self._headers), timeout=_TIMEOUT_SECONDS) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            with error:
                failure = Unavailable if error.code in (429, 503) else NextwatchError
                raise failure(f"{url} answered {error.code}: {error.read().decode(errors='replace')}") from error
        except OSError as error:
            raise Unavailable(f"{url} does not answer ({error}). Start it with `nextwatch serve`.") from error


def _rejected(table: Table, reason: str) -> NextwatchError:
    return NextwatchError(f"A simulated row of {table} was rejected: {reason}")
