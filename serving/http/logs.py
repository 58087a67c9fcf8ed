"""The server's log: one JSON object a line, on standard error."""

import json
import logging
import traceback
from time import monotonic

from nextwatch.store import clock
from nextwatch.store.errors import NextwatchError

_REPEAT_SECONDS = 10


def configure() -> None:
    """For the whole process. A record's `extra={"fields": {...}}` become keys of its line."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    handler.addFilter(NoFloods())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    ours = logging.getLogger("nextwatch")
    ours.handlers, ours.propagate = [], True
    ours.setLevel(logging.INFO)


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": clock.to_iso(int(record.created * clock.SECOND)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage().strip(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            line["error"] = type(error).__name__
            # A library's message may quote the value that it choked on, such as a user's id.
            if isinstance(error, NextwatchError | OSError):
                line["cause"] = str(error)
            else:
                line["stack"] = [f"{f.filename}:{f.lineno} {f.name}" for f in traceback.extract_tb(error.__traceback__)]
        return json.dumps(line, default=str)


class NoFloods(logging.Filter):
    """A store that is down fails every call. One line in ten seconds tells of it, and /metrics has the count."""

    def __init__(self) -> None:
        self._quiet_until: dict[object, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        kind = record.pathname, record.lineno, record.exc_info and record.exc_info[0]
        if monotonic() < self._quiet_until.get(kind, 0):
            return False
        self._quiet_until[kind] = monotonic() + _REPEAT_SECONDS
        return True
