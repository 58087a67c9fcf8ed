"""Checks that judge one row at a time: impossible labels, watches with no impression, and late arrivals."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from nextwatch.store import duck
from nextwatch.store.clock import DAY, HOUR, MINUTE, SECOND
from nextwatch.training.checks.report import EXAMPLES, Finding, Tally, some
from nextwatch.training.checks.scope import DATE, Scope, start_of

MAX_LOOPS = 10
LOOP_SLACK_SECONDS = 600
MAX_WATCH_HOURS = 12
LATE_HOURS = 1
# A publication date with no time of day or zone can be this far off.
PUBLICATION_SLACK = DAY
# A rule spoils a day where it catches over this share of the rows, and at least this many.
SPOILED_SHARE = 0.5
SPOILED_ROWS = 20


@dataclass(frozen=True)
class Rule:
    """`fault` is SQL on the rows of `table`, and NULL for those that the rule cannot judge."""

    table: str
    fault: str
    says: str
    remedy: str
    # The share of rows that a sound log may have.
    tolerated: float = 0
    spoils_training: bool = True


_UNITS = "If those times are in milliseconds, import into a new workspace with `--map watch_seconds=NAME:ms`."
RULES = {
    "watch_past_length": Rule(
        "watches",
        f"watch_seconds > {MAX_LOOPS} * duration + {LOOP_SLACK_SECONDS}",
        f"watches last over {MAX_LOOPS} times their video's length",
        f"{_UNITS} Else check the videos' duration_seconds.",
    ),
    "extreme_watch_time": Rule(
        "watches",
        f"watch_seconds > {MAX_WATCH_HOURS * HOUR // SECOND}",
        f"watches last over {MAX_WATCH_HOURS} hours",
        f"{_UNITS} Else look for players left running.",
    ),
    "watch_before_publication": Rule(
        "watches",
        f"_happened < published - {PUBLICATION_SLACK}",
        "watches began before their video was published",
        "Check the order of day and month, and that published_at is not the time of an edit.",
    ),
    "watch_known_early": Rule(
        "watches",
        f"_received + {MINUTE} < _happened + watch_seconds * {SECOND}",
        "watches were received before they could have ended",
        "Make timestamp the start of a watch and received_at no earlier than its end, or features see the future.",
        tolerated=0.05,
        spoils_training=False,
    ),
    "click_without_watch": Rule(
        "clicks",
        "seconds = 0",
        "clicks have no watch time",
        "Check that the player reports its watches, with watch_seconds and the impression's request_id.",
        tolerated=0.1,
    ),
    "watch_without_impression": Rule(
        "outcomes",
        "CASE WHEN event = 'watch' THEN impression IS NULL END",
        "watches follow no impression",
        "The ranker cannot learn from them. Import their impressions, or raise train.samples.attribution_seconds.",
        tolerated=0.1,
    ),
    "late_arrivals": Rule(
        "arrivals",
        f"delay > {LATE_HOURS * HOUR // SECOND}",
        f"events arrived over {LATE_HOURS} h late",
        "Features miss them until they arrive. Send events sooner, and check the time zone of received_at.",
        tolerated=0.05,
        spoils_training=False,
    ),
}


def tally(scope: Scope) -> tuple[Tally, ...]:
    """For each rule that applies to this log."""
    tables = {"watches": scope.watches, "arrivals": _arrivals(scope)} | _attribution(scope)
    tallies = (_tally(scope.db, name, tables[rule.table]) for name, rule in RULES.items() if rule.table in tables)
    return tuple(tally for tally in tallies if tally.of)


def findings(tallies: Iterable[Tally]) -> Iterator[Finding]:
    for tally in tallies:
        rule, share = RULES[tally.check], tally.rows / tally.of
        if share > rule.tolerated or tally.spoiled_days:
            days = f", as do most on {some(tally.spoiled_days)}" if tally.spoiled_days else ""
            message = f"{tally.rows:,} of {tally.of:,} {rule.says} ({share:.2%}){days}. See {some(tally.examples)}."
            is_problem = tally.spoiled_days and rule.spoils_training
            yield Finding(tally.check, "problem" if is_problem else "warning", message, rule.remedy)


def delay_seconds(scope: Scope) -> dict[str, float]:
    query = f"SELECT quantile_disc(delay, [0.5, 0.9, 0.99, 1]) FROM {_arrivals(scope)}"
    return dict(zip(("median", "p90", "p99", "max"), duck.row(scope.db, query)[0] or (), strict=False))


def _tally(db: duck.Connection, name: str, table: str) -> Tally:
    judged = f"(SELECT *, {RULES[name].fault} AS fault FROM {table})"
    query = f"SELECT {DATE}, count(*) FILTER (fault), count(fault) FROM {judged} GROUP BY ALL ORDER BY ALL"
    days = db.execute(query).fetchall()
    spoiled = tuple(str(day) for day, rows, of in days if rows >= SPOILED_ROWS and rows > SPOILED_SHARE * of)
    query = f"SELECT {DATE}, user_id, video_id FROM {judged} WHERE fault ORDER BY _happened DESC, 2, 3 LIMIT {EXAMPLES}"
    examples = tuple(
        f"user {user!r}" + f" with video {video!r}" * (video is not None) + f" on {day}"
        for day, user, video in db.execute(query).fetchall()
    )
    return Tally(name, sum(day[1] for day in days), sum(day[2] for day in days), spoiled, examples)


def _arrivals(scope: Scope) -> str:
    """Stored rows, with the seconds from when they could be known: a watch at its end, and others at once."""
    return f"""(
        SELECT user_id, video_id, epoch_us(timestamp) AS _happened,
               greatest((epoch_us(received_at) - _happened) / {SECOND} - coalesce(watch_seconds, 0), 0) AS delay
        FROM {scope.past.scan("events")}
        WHERE _happened >= {scope.since} AND _happened < {scope.until} AND epoch_us(received_at) < {scope.until})"""


def _attribution(scope: Scope) -> dict[str, str]:
    """The tables `outcomes` and `clicks`, for a sample of users, from the log's first impression on."""
    if not any(day.impressions for day in scope.calendar):
        return {}
    window = scope.settings.samples.attribution_seconds
    first, last = duck.row(
        scope.db, f"SELECT min(_happened), max(_happened) FROM {scope.source.events} WHERE event = 'impression'"
    )
    outcomes = scope.sample(start_of(scope.days[0])).outcomes(window)
    scope.db.execute(f"CREATE TEMP TABLE outcomes AS FROM {outcomes} WHERE _happened >= {max(first, scope.since)}")
    (is_timed,) = duck.row(scope.db, f"SELECT count(watch_seconds) > 0 FROM {scope.watches}")
    # The newest clicks' watches may still be playing.
    clicks = f"""(
        SELECT user_id, video_id, min(_happened) AS _happened, coalesce(sum(watch_seconds), 0) AS seconds
        FROM outcomes WHERE impression IS NOT NULL GROUP BY impression, user_id, video_id
        HAVING bool_or(event = 'click') AND min(_happened) < {last - window * SECOND})"""
    return {"outcomes": "outcomes"} | ({"clicks": clicks} if is_timed else {})
