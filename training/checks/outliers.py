"""Users who do more than a person could, and videos that take a huge share."""

from collections.abc import Iterator

from nextwatch.store.clock import MINUTE
from nextwatch.training.checks.report import Finding, some
from nextwatch.training.checks.scope import DATE, EVENT_COUNT, Scope

MAX_DAILY_EVENTS = 5000
MAX_WATCHES_A_MINUTE = 60
# Suspect users are a problem once they make this share of the events.
BOT_SHARE = 0.2
# A video is dominant past this share of the watches, if that is also this many times the average video's.
DOMINANT_SHARE = 0.1
DOMINANT_TIMES = 20


def findings(scope: Scope) -> Iterator[Finding]:
    yield from _users(scope)
    yield from _videos(scope)


def _users(scope: Scope) -> Iterator[Finding]:
    users = scope.db.execute(
        f"""WITH daily AS MATERIALIZED (
                SELECT user_id, {EVENT_COUNT} AS events FROM {scope.events} GROUP BY user_id, {DATE}),
            excesses AS (
                SELECT user_id, events AS amount, 'events in a day' AS unit
                FROM daily WHERE events > {MAX_DAILY_EVENTS}
                UNION ALL SELECT user_id, count(*), 'watches in a minute' FROM {scope.watches}
                GROUP BY user_id, _happened // {MINUTE} HAVING count(*) > {MAX_WATCHES_A_MINUTE})
            SELECT user_id, total, amount, unit
            FROM (SELECT user_id, max(amount) AS amount, arg_max(unit, amount) AS unit FROM excesses GROUP BY ALL)
            JOIN (SELECT user_id, sum(events) AS total FROM daily GROUP BY ALL) USING (user_id)
            ORDER BY total DESC, user_id"""
    ).fetchall()
    if users:
        share = sum(user[1] for user in users) / sum(day.events for day in scope.days)
        named = some([f"{user!r} ({amount:,} {unit})" for user, _, amount, unit in users])
        yield Finding(
            "suspect_users",
            "problem" if share > BOT_SHARE else "warning",
            f"Users who act faster than a person could made {share:.1%} of the events: {named}.",
            "If they are bots, test accounts or one id for everyone signed out, leave them out of the log.",
        )


def _videos(scope: Scope) -> Iterator[Finding]:
    videos = scope.db.execute(
        f"""SELECT video_id, count(*) / sum(count(*)) OVER () AS share FROM {scope.watches} GROUP BY video_id
            QUALIFY share > greatest({DOMINANT_SHARE}, {DOMINANT_TIMES} / count(*) OVER ())
            ORDER BY share DESC, video_id"""
    ).fetchall()
    if videos:
        named = some([f"{video!r} ({share:.0%})" for video, share in videos])
        message = f"A huge share of the watches goes to {named}."
        yield Finding("dominant_videos", "warning", message, "Look for an advert, an autoplay or a placeholder id.")
