"""Checks on an import as a whole, for mistakes that no single row shows."""

import shlex

from nextwatch.store import clock, duck
from nextwatch.store.errors import NextwatchError
from nextwatch.store.ingest.sheets import LINES_PER_FILE, Sheets
from nextwatch.store.tables import COLUMNS

EVENTS = ("impression", "click", "watch", "search", "like", "dislike", "convert", "served")

# In a smaller file, bad rows outnumber good ones too easily by chance.
_MIN_ROWS_TO_JUDGE = 20
# Loops make some watches longer than their video, but not most, and not by this much.
_SUSPECT_LOOPS = 10
_SAMPLED_ROWS = 10_000


def refuse_mostly_rejected(sheets: Sheets, nothing_usable: bool) -> None:
    worst = sheets.db.execute(
        f"""SELECT count(*), count(dropped._reason),
                   mode(split_part(dropped._reason, ': ', 1) ORDER BY _row), _row // {LINES_PER_FILE} AS _file
            FROM staged LEFT JOIN dropped USING (_row) GROUP BY _file
            HAVING {nothing_usable}
                OR count(*) >= {_MIN_ROWS_TO_JUDGE} AND count(dropped._reason) * 2 > count(*)
            ORDER BY _file LIMIT 1"""
    ).fetchone()
    if worst:
        rows, rejected, commonest, file = worst
        row, reason = duck.row(
            sheets.db,
            f"""FROM dropped WHERE _row // {LINES_PER_FILE} = {file} AND _reason ^@ {duck.text(commonest)}
                ORDER BY _row LIMIT 1""",
        )
        raise NextwatchError(
            f"Nothing was imported, because {rejected:,} of {rows:,} rows were rejected, most often like "
            f"this one. {sheets.describe(row)}: {reason}. Mend them, or check the columns and units (--map)."
        )


def question_watch_unit(sheets: Sheets, videos: str) -> None:
    """Refuse watch times that look like milliseconds beside the lengths of the `videos`."""
    if sheets.mapping.unit("watch_seconds"):
        return
    medians = sheets.db.execute(
        f"""SELECT min(_row), approx_quantile(watch_seconds, 0.5),
                   approx_quantile(watch_seconds / _length, 0.5)
            FROM staged LEFT JOIN (SELECT video_id, max(duration_seconds) AS _length FROM {videos}
                                   WHERE duration_seconds > 0 GROUP BY ALL) USING (video_id)
            WHERE _reason IS NULL AND watch_seconds > 0 GROUP BY _row // {LINES_PER_FILE} ORDER BY 1"""
    ).fetchall()
    for row, seconds, loops in medians:
        rule = sheets.mapping.rules.get("watch_seconds")
        theirs = rule.theirs if rule else "watch_seconds"
        in_ms, in_s = (shlex.quote(f"watch_seconds={theirs}:{unit}") for unit in ("ms", "s"))
        if loops is not None and loops > _SUSPECT_LOOPS:
            raise NextwatchError(
                f"{sheets.locate(row)[0] or 'The batch'}: the typical watch is {loops:,.0f} times as long as "
                f"its video, so {theirs} may be in milliseconds. If so, add --map {in_ms}; "
                f"if it is in seconds, add --map {in_s}."
            )
        if loops is None and seconds * clock.SECOND > clock.HOUR:
            sheets.notes.append(
                "the typical watch lasts over an hour, and there are no video lengths to check it by; "
                f"milliseconds need --map {in_ms}"
            )


def note_grouped_digits(sheets: Sheets) -> None:
    """A column of the user's own is kept as text, and a feature would read 1,200 as missing and 1.200 as 1.2."""
    for sheet in sheets.all:
        places = sheets.mapping.resolve(sheet.header, [])
        if not (own := [name for name in places if name not in COLUMNS[sheets.mapping.table]]):
            continue
        group, mark = ".," if sheet.delimiter == ";" else ",."
        pattern = rf"-?[1-9]\d{{0,2}}([{group}\pZ]\d{{3}})+([{mark}]\d+)?"
        cells = (f"c{places[name][0]}" for name in own)
        firsts = ", ".join(f"any_value({cell}) FILTER (regexp_full_match({cell}, '{pattern}'))" for cell in cells)
        examples = duck.row(sheets.db, f"SELECT {firsts} FROM (FROM {sheet.table} LIMIT {_SAMPLED_ROWS})")
        for name, example in zip(own, examples, strict=True):
            if example:
                sheets.notes.append(
                    f"{name} has {example}; before a feature reads it as a number, "
                    "export it with no separator of thousands"
                )


def note_other_events(sheets: Sheets) -> None:
    others = f"SELECT DISTINCT event FROM staged WHERE _reason IS NULL AND event NOT IN {EVENTS}"
    for (name,) in sheets.db.execute(f"{others} ORDER BY event LIMIT 10").fetchall():
        sheets.notes.append(
            f"kept the event {name}, which has no built-in meaning; "
            f"if it should, map it like --map {shlex.quote(f'event:watch={name}')}"
        )
