"""Reading a log as if it lacked some of its events."""

from collections.abc import Callable

from nextwatch.store import duck
from nextwatch.store.log.commits import Log
from nextwatch.store.tables import Table


class LogView(Log):
    """For reading only. `narrow` makes a subquery of the events to keep from one of them all."""

    def __init__(self, log: Log, narrow: Callable[[duck.Connection, str], str]) -> None:
        vars(self).update(vars(log))
        self._narrow = narrow

    def scan(self, db: duck.Connection, table: Table, upto: int, after: int = 0) -> str:
        rows = super().scan(db, table, upto, after)
        return self._narrow(db, rows) if table == "events" else rows
