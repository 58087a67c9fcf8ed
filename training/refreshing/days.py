"""Days, in UTC, and where the log and the models stand among them."""

from collections.abc import Collection
from datetime import date, timedelta

from nextwatch.store import clock, duck
from nextwatch.store.clock import BEGINNING, DAY
from nextwatch.store.log import Log, LogView
from nextwatch.store.models.bundle import Manifest
from nextwatch.training.settings import SampleSettings

ONE = timedelta(days=1)
_EPOCH = date(1970, 1, 1)


def of(micros: int) -> date:
    return _EPOCH + micros // DAY * ONE


def start(day: date) -> int:
    return (day - _EPOCH).days * DAY


def with_events(log: Log) -> dict[date, int]:
    """Those that have ended, in order, and how many each has."""
    with duck.connect() as db:
        query = f"""SELECT timestamp::DATE, count(*) FROM {log.scan(db, "events", log.head())}
                    WHERE epoch_us(timestamp) < {start(of(clock.now()))} AND user_id IS NOT NULL
                    GROUP BY ALL ORDER BY ALL"""
        return dict(db.execute(query).fetchall())


def learned_until(log: Log, model: Manifest) -> int:
    """No event from this time on was among the model's samples."""
    before = SampleSettings.parse({"before": model.settings.get("samples", {}).get("before")}).before
    stop = min(clock.to_micros(before), model.until) if before else model.until
    with duck.connect() as db:
        events = log.scan(db, "events", model.position)
        query = f"""SELECT coalesce(epoch_us(max(timestamp)) + 1, {BEGINNING}) FROM {events}
                    WHERE epoch_us(timestamp) < {stop} AND epoch_us(received_at) < {model.until}"""
        return int(duck.row(db, query)[0])


def log_up_to(log: Log, last: date, without: Collection[date]) -> Log:
    """It has the events that happened up to the end of a day, but not on those `without`."""
    days = ", ".join(map(duck.text, without))
    kept = f"epoch_us(timestamp) < {start(last + ONE)} AND NOT list_contains([{days}]::DATE[], timestamp::DATE)"
    return LogView(log, lambda _, events: f"(FROM {events} WHERE {kept})")
