"""What every stored feature should be, worked out slowly from the rows as they were given.

It imports nothing from the store, and reads views and aggregations only as declarations. Rows are
dicts with times in microseconds, and so are the times that it returns.
"""

import math
import unicodedata
from collections import defaultdict
from datetime import timedelta
from itertools import groupby

IDS = {"videos": "video_id", "users": "user_id"}


class Reference:
    """`identity` gives an event row's stored identity, which is what breaks ties in time."""

    def __init__(self, identity):
        self.identity = identity
        self.rows = {"events": [], "videos": [], "users": []}
        self.position = 0
        self.stamp = -math.inf
        self.first_request = math.inf

    def commit(self, table, rows, now, live=False):
        """Take valid rows, at most one an id in a catalogue, and return how many were news."""
        stamp = max(now, self.stamp + 1)

        def known(claimed):
            return stamp if live or claimed is None or claimed > min(stamp, self.first_request) else claimed

        rows = [{name: value for name, value in row.items() if value is not None} for row in rows]
        new = self._new_events(rows, known) if table == "events" else self._new_edits(table, rows, known, stamp, live)
        if new:
            self.position, self.stamp = self.position + 1, stamp
            self.rows[table] += [row | {"#position": self.position} for row in new]
        return len(new)

    def at(self, position, time):
        return Moment(self, position, time)

    def _new_events(self, rows, known):
        def name(row):
            content = {key: value for key, value in row.items() if key != "received_at" and key[0] != "#"}
            return row.get("event_id") or tuple(sorted(content.items()))

        def ended(row):
            return row.get("received_at", row["timestamp"] + round(row.get("watch_seconds", 0) * 1e6))

        def arrived(row):
            return ended(row) if _kind(row) == "watch" else row.get("received_at", row["timestamp"])

        seen, new = {name(row) for row in self.rows["events"]}, []
        for row in sorted(rows, key=arrived):
            if name(row) not in seen:
                seen.add(name(row))
                new.append(row | {"#known": known(arrived(row)), "#outcome_known": known(ended(row))})
        return new

    def _new_edits(self, table, rows, known, stamp, live):
        new = []
        for row in rows:
            past = [old for old in self.rows[table] if old[IDS[table]] == row[IDS[table]]]
            opens = not past and (live or "received_at" not in row)
            since = -math.inf if opens else known(row.get("received_at"))
            before = {}
            for old in sorted(past, key=lambda old: old["#since"]):
                if since in (stamp, old["#since"]):
                    before |= old
            if any(before.get(name) != value for name, value in row.items() if name != "received_at"):
                new.append(row | {"#since": since})
        return new


class Moment:
    """What a request at one position and time may know."""

    def __init__(self, reference, position, time):
        self.time = time
        self._edits = defaultdict(list)
        for table, owner in IDS.items():
            for row in sorted(reference.rows[table], key=lambda row: row["#since"]):
                if row["#position"] <= position:
                    self._edits[table, row[owner]].append(row)
        events = [
            event
            for row in reference.rows["events"]
            if row["#position"] <= position
            for event in _events_of(row, reference.identity(row))
            if event["#known"] < time
        ]
        self._events = sorted(_one_a_playback(events), key=lambda event: (event["timestamp"], event["#tie"]))

    def features(self, view, request):
        """The values of a view's features for a request, which is a dict of join keys."""
        wanted = [request.get(key.name) or self._key(key, request, self.time) for key in view.keys]
        if view.table != "events":
            rows = self._held(view.table, wanted[0], self.time)
        elif None in wanted:
            rows = []
        else:
            rows = [
                event
                for event in self._events
                if all(
                    self._key(key, event, min(event["timestamp"], event["#known"])) == value
                    for key, value in zip(view.keys, wanted, strict=True)
                )
            ]
        return {
            name: _aggregate(spec, [row for row in rows if self._counts(row, spec, view.watch_threshold_seconds)])
            for name, spec in view.features.items()
        }

    def _held(self, table, owner, time):
        """An id's rows that held before `time`. Its earliest hold from the beginning."""
        rows = self._edits[table, owner]
        return [row for row in rows if row["#since"] < time or row["#since"] == rows[0]["#since"]]

    def _key(self, key, row, time):
        if key.table is None:
            return row.get(key.name)
        values = [edit[key.name] for edit in self._held(key.table, row.get(IDS[key.table]), time) if key.name in edit]
        return values[-1] if values else None

    def _counts(self, row, spec, threshold):
        if spec.on:
            kinds = {row["event"]}
            if row["event"] == "watch":
                kinds = {"play", "watch"} if row.get("watch_seconds", math.inf) >= threshold else {"play"}
            if kinds.isdisjoint(_several(spec.on)):
                return False
        if spec.window:
            window = spec.window // timedelta(microseconds=1)
            tile = window // 24
            if self.time >= (row["timestamp"] // tile + 1) * tile + window:
                return False
        return all(row.get(column) in _several(allowed) for column, allowed in spec.where.items())


def tokens(text):
    """Lower-case words, with each Chinese or Japanese character a word of its own."""

    def group(numbered):
        place, character = numbered
        if unicodedata.name(character, "").startswith(("CJK", "HIRAGANA", "KATAKANA")):
            return place
        return "word" if unicodedata.category(character)[0] in "LNM" else None

    runs = groupby(enumerate(unicodedata.normalize("NFC", text.lower())), group)
    return ["".join(character for _, character in run) for kind, run in runs if kind is not None]


def _kind(row):
    return row.get("event", "impression" if "clicked" in row else "watch")


def _several(value):
    return value if isinstance(value, tuple) else (value,)


def _events_of(row, identity):
    """An impression with its outcome is also a click and a watch, which are known only later."""
    kind = _kind(row)
    bare = {name: value for name, value in row.items() if name != "watch_seconds"}
    yield (row if kind == "watch" else bare) | {"event": kind, "#tie": (identity, 0)}
    if kind == "impression":
        later = {"#known": row["#outcome_known"]}
        if row.get("clicked"):
            yield bare | later | {"event": "click", "#tie": (identity, 1)}
        if row["watch_seconds"] > 0 if "watch_seconds" in row else row.get("clicked"):
            yield row | later | {"event": "watch", "#tie": (identity, 2)}


def _one_a_playback(events):
    playbacks = defaultdict(list)
    for event in sorted(events, key=lambda event: (event["#known"], event["#tie"])):
        if event["event"] == "watch" and "playback_id" in event:
            playbacks[event["user_id"], event["video_id"], event["playback_id"]].append(event)
        else:
            yield event
    for reports in playbacks.values():
        merged = reports[-1] | {"timestamp": min(report["timestamp"] for report in reports), "#tie": reports[0]["#tie"]}
        lengths = [report["watch_seconds"] for report in reports if "watch_seconds" in report]
        yield merged | ({"watch_seconds": max(lengths)} if lengths else {})


def _aggregate(spec, rows):
    """`rows` are in the order they happened."""
    if spec.column is None:
        return len(rows)
    if spec.column.endswith("_tokens"):
        column = spec.column.removesuffix("_tokens")
        values = [tokens(row[column]) for row in rows if column in row]
    else:
        values = [row[spec.column] for row in rows if spec.column in row]
    if spec.kind == "count":
        return len(values)
    dtype = getattr(spec, "dtype", None) or ("text" if spec.kind in ("latest", "last") else "float64")
    if dtype == "float64":
        values = [float(value) for value in values if not isinstance(value, str)]
    match spec.kind:
        case "sum":
            return math.fsum(values)
        case "mean":
            return math.fsum(values) / len(values) if values else None
        case "min":
            return min(values, default=None)
        case "max":
            return max(values, default=None)
        case "latest" if dtype == "text[]":
            return values[-1][: spec.items] if values else []
        case "latest":
            return values[-1] if values else None
        case "last" if dtype == "text[]":
            return [item for items in values for item in items][-spec.n :]
        case "last":
            return values[-spec.n :]
    raise NotImplementedError(spec.kind)
