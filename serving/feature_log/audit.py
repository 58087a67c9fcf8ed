"""The audit: every logged request's features, computed again by the offline join and compared bit for bit."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from nextwatch.serving.feature_log import digests
from nextwatch.serving.feature_log.replay import share_joins
from nextwatch.store import clock, files, metadata, served
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns, registry
from nextwatch.store.features.columns import REQUEST_TIME, Column, Columns
from nextwatch.store.features.folds import Ints
from nextwatch.store.workspace import Workspace

logger = logging.getLogger(__name__)

# Each join scans the log, so a larger log gets larger joins: a row for each of its events, within these bounds.
_JOIN_ROWS = 500_000, 20_000_000
_EXAMPLES = 10
_LAST_REPORT = "audit.json"


@dataclass
class AuditReport:
    """Totals for the whole feature log, of which `new_requests` were compared in this run.

    `values` counts each feature of each candidate, and once those that all candidates share. A digest
    that differs counts as one mismatch, though more of its values may. `requests` leaves out those that
    were answered `with_defaults` while the online store was out, and those `dropped` from the log.
    """

    requests: int = 0
    values: int = 0
    mismatches: int = 0
    new_requests: int = 0
    with_defaults: int = 0
    dropped: int = 0
    examples: list[str] = field(default_factory=list)


def audit(workspace: Workspace, *, again: bool = False, since: datetime | None = None) -> AuditReport:
    """A file of the log that matched before is not compared a second time, unless `again`.

    since: Leave out the files begun before this time, such as those with a mismatch that is understood.
    """
    store, report, folder = FeatureStore(workspace), AuditReport(), workspace.requests
    with workspace.database.connect() as connection:
        matched = {row.file: row for row in connection.execute(metadata.audits.select())}
    start = served.name_at(clock.to_micros(since)) if since else ""
    pending = []
    for path in sorted(folder.glob("*/[!.]*")):
        # Retention or an erasure may remove a file at any time.
        with suppress(FileNotFoundError):
            if path.relative_to(folder).as_posix() < start:
                continue
            if path.name.endswith(served.DROPPED):
                report.dropped += int(path.read_text())
            elif path.name.endswith(served.DEFAULTS):
                report.with_defaults += pq.read_metadata(path).num_rows
            elif not again and (known := matched.get(served.identity(path))):
                report.requests += known.requests
                report.values += known.values_compared
            else:
                pending.append(path)

    for identities, tables in _batches(pending, int(np.clip(workspace.log.size("events"), *_JOIN_ROWS))):
        values, mismatches = _compare(store, pa.concat_tables(tables), report.examples)
        ends = np.cumsum([len(table) for table in tables])[:-1]
        results = zip(identities, np.split(values, ends), np.split(mismatches, ends), strict=True)
        with workspace.lock, workspace.database.begin() as connection:
            for identity, compared, wrong in results:
                connection.execute(metadata.audits.delete().where(metadata.audits.c.file == identity))
                if not wrong.any():
                    row = {
                        "file": identity,
                        "requests": len(compared),
                        "values_compared": int(compared.sum()),
                    }
                    connection.execute(metadata.audits.insert().values(row))
        report.requests += len(values)
        report.new_requests += len(values)
        report.values += int(values.sum())
        report.mismatches += int(mismatches.sum())
        logger.info("Audited %s requests", f"{report.new_requests:,}")
    with files.atomic(workspace.data / _LAST_REPORT) as draft:
        draft.write_text(json.dumps(asdict(report)))
    return report


def last_report(workspace: Workspace) -> AuditReport | None:
    path = workspace.data / _LAST_REPORT
    return AuditReport(**json.loads(path.read_text())) if path.exists() else None


def last_report_at(workspace: Workspace) -> int | None:
    path = workspace.data / _LAST_REPORT
    return path.stat().st_mtime_ns // 1000 if path.exists() else None


def _batches(paths: Sequence[Path], most: int) -> Iterator[tuple[list[str], list[pa.Table]]]:
    """Runs of files with the same versions and columns, each with about `most` candidates."""
    batch: tuple[list[str], list[pa.Table]] = [], []
    rows, kind = 0, None
    for path in paths:
        if (identity := served.identity(path)) is None or (table := served.read(path)) is None:
            continue
        own = (table.schema, table["definitions_version"][0], table["fit_version"][0])
        if batch[0] and (own != kind or rows >= most):
            yield batch
            batch, rows = ([], []), 0
        batch[0].append(identity)
        batch[1].append(table)
        rows, kind = rows + len(pc.list_flatten(table["video_ids"])), own
    if batch[0]:
        yield batch


def _compare(store: FeatureStore, logged: pa.Table, examples: list[str]) -> tuple[Ints, Ints]:
    """For each request, how many values it has, and how many mismatches."""
    definitions = registry.load(store.workspace.database, logged["definitions_version"][0].as_py())
    positions, times = logged["position"].to_numpy(), logged[f"request.{REQUEST_TIME}"].cast(pa.int64()).to_numpy()
    values, mismatches = np.zeros(len(logged), np.int64), np.zeros(len(logged), np.int64)
    commits, doubted = store.workspace.log.commits(), np.arange(len(logged))
    for hopeful in (True, False):
        mismatches[:] = 0
        for position, group, as_of in share_joins(
            commits, definitions, positions[doubted], times[doubted], hopeful=hopeful
        ):
            members = doubted[group]
            comparison = _Comparison(store, logged.take(members), position, as_of)
            values[members] = comparison.values
            for feature, wrong in comparison.mismatches():
                mismatches[members] += wrong
                for request in members[wrong > 0][: 0 if hopeful else _EXAMPLES - len(examples)]:
                    examples.append(f"{definitions.ref(feature)} in request {logged['request_id'][request]}")
        doubted = np.flatnonzero(mismatches)
    return values, mismatches


class _Comparison:
    def __init__(self, store: FeatureStore, logged: pa.Table, position: int, as_of: Ints) -> None:
        self._store, self._position, self._as_of = store, position, as_of
        self._definitions = registry.load(store.workspace.database, logged["definitions_version"][0].as_py())
        self._fit = store.fit(logged["fit_version"][0].as_py())
        self._user, self._items, self._digests = (served.group(logged, p) for p in ("user", "items", "digest"))
        dtypes = {"user_id": "text", REQUEST_TIME: "time"} | self._definitions.request_columns
        self._rows = {n: columns.from_arrow(v, dtypes[n]) for n, v in served.group(logged, "request").items()}
        self._videos = columns.texts_from_arrow(pc.list_flatten(logged["video_ids"]))
        self._candidates, self._returned = (
            pc.list_value_length(logged[name]).to_numpy() for name in ("video_ids", "scores")
        )
        self.values = len(self._user) + len(self._items) * self._candidates

    def mismatches(self) -> Iterator[tuple[str, Ints]]:
        """For each feature, its mismatches in each request."""
        yield from self._of_users().items()
        yield from self._of_candidates().items()

    def _of_users(self) -> dict[str, Ints]:
        requests = np.arange(len(self._as_of))
        wrong = {name: np.zeros_like(requests) for name in self._user}
        for block, name, offline in self._join(list(self._user), requests, {}):
            wrong[name][block] = _differs(self._user[name][block], offline)
        return wrong

    def _of_candidates(self) -> dict[str, Ints]:
        requests = np.arange(len(self._as_of))
        request = requests.repeat(self._candidates)
        # A request's returned videos come first, and so have negative places among its others.
        place = np.arange(len(request)) - (self._candidates.cumsum() - self._candidates + self._returned)[request]
        returned = np.flatnonzero(place < 0)
        wrong = {name: np.zeros_like(requests) for name in self._items}
        digest = {name: np.zeros(len(requests), np.uint64) for name in self._items}
        for block, name, offline in self._join(list(self._items), request, {"video_id": self._videos}):
            own, shown = request[block], place[block] < 0
            logged = self._items[name].flatten()[slice(*returned.searchsorted([block.start, block.stop]))]
            np.add.at(wrong[name], own[shown], _differs(logged, offline[shown]))
            np.add.at(digest[name], own, digests.terms(digests.row_bits(offline), place[block]) * ~shown)
        return {name: wrong[name] + (digest[name] != self._digests[name].to_numpy()) for name in self._items}

    def _join(self, features: list[str], request: Ints, more: Columns) -> Iterator[tuple[slice, str, Column]]:
        """Each feature, for one block of the rows after another."""
        plan = self._store.plan(self._definitions, features)
        rows = {name: column[request] for name, column in self._rows.items()} | more
        asked = rows | {REQUEST_TIME: columns.times(self._as_of[request])}
        for block, stored in self._store.gather_blocks(plan, asked, self._position):
            for name, column in plan.derive(stored | {REQUEST_TIME: rows[REQUEST_TIME][block]}, self._fit).items():
                yield block, name, columns.broadcast(column, block.stop - block.start)


def _differs(logged: pa.Array, offline: Column) -> NDArray[np.bool_]:
    dtype = columns.dtype_of(offline)
    if logged.type != columns.arrow_type(dtype):
        return np.ones(len(offline), bool)
    differs: NDArray[np.bool_] = digests.row_bits(columns.from_arrow(logged, dtype)) != digests.row_bits(offline)
    return differs
