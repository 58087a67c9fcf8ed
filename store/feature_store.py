"""A workspace's features, by either path."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from nextwatch.store import clock, duck
from nextwatch.store.features import columns, registry
from nextwatch.store.features.columns import REQUEST_TIME, Columns
from nextwatch.store.features.definitions import Definitions
from nextwatch.store.features.fit import Fit
from nextwatch.store.features.history import History
from nextwatch.store.features.plan import Plan
from nextwatch.store.features.sharded import Block, ShardedReader, gather_blocks
from nextwatch.store.ingest.view_files import load_view_files
from nextwatch.store.models.registry import ModelRegistry
from nextwatch.store.online.snapshot import Snapshot
from nextwatch.store.online.state import OnlineState
from nextwatch.store.workspace import Workspace


class FeatureStore:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.models = ModelRegistry(workspace)
        self.fit = lru_cache(maxsize=4)(partial(Fit.load, workspace.fits))
        self._fit_version = lru_cache(maxsize=4)(lambda model: self.models.manifest(model).fit_version)
        self._compile = lru_cache(maxsize=256)(self._compile_plan)

    @property
    def online(self) -> OnlineState:
        return self.workspace.online

    def definitions(self) -> Definitions:
        return registry.current(self.workspace.database)

    def plan(self, definitions: Definitions, refs: Sequence[str]) -> Plan:
        return self._compile(definitions.version, tuple(refs))

    def live_fit(self) -> Fit:
        live = self.models.live_id()
        return Fit() if live is None else self.fit(self._fit_version(live))

    def materialize(self, *, rebuild: bool = False) -> None:
        """Take in what is new in the views' own files, and bring the online store level with the log."""
        load_view_files(self.workspace, self.definitions().stored)
        self.online.materialize(rebuild=rebuild)

    def join(self, plan: Plan, rows: Columns, fit: Fit, position: int | None = None) -> Columns:
        """The offline path: each row's features as of its own `event_timestamp`."""
        with duck.connect() as db:
            return plan.run(rows, ShardedReader(self._history(db, position), self.workspace.sharding, plan), fit)

    def gather_blocks(self, plan: Plan, rows: Columns, position: int | None = None) -> Iterator[Block]:
        """The first half of `join_blocks`: the stored features, on the log up to `position` or on all of it."""
        with duck.connect() as db:
            yield from gather_blocks(self._history(db, position), self.workspace.sharding, plan, rows)

    def join_blocks(self, plan: Plan, rows: Columns, fit: Fit, position: int | None = None) -> Iterator[Block]:
        """As `join`, for results too large for memory: one slice of the rows after another. It reads the log once."""
        for place, gathered in self.gather_blocks(plan, rows, position):
            yield place, plan.derive(gathered, fit)

    def look_up(self, snapshot: Snapshot, plan: Plan, rows: Columns, fit: Fit) -> Columns:
        """The online path. Rows that the current state cannot answer for go through the join."""
        at = np.asarray(rows[REQUEST_TIME]).view(np.int64)
        if len(at) and at[0] > snapshot.head.horizon and (len(at) == 1 or (at == at[0]).all()):
            return plan.run(rows, snapshot, fit)
        return self.join(plan, rows, fit, snapshot.head.position)

    def _history(self, db: duck.Connection, position: int | None) -> History:
        log = self.workspace.log
        return History(db, log, log.head() if position is None else position)

    def _compile_plan(self, version: str, refs: tuple[str, ...]) -> Plan:
        return Plan(registry.load(self.workspace.database, version), refs)


def request_time(snapshot: Snapshot | None) -> Columns:
    """Now, as a column: never before a row that the snapshot holds, even if the clock steps back."""
    return {REQUEST_TIME: columns.times(max(clock.now(), snapshot.head.horizon + 1 if snapshot else clock.BEGINNING))}
