"""The online store, the offline join and the reference agree, whatever happens in whatever order.

NEXTWATCH_EXAMPLES=100 runs more histories than the default.
"""

import os
import shutil
import tempfile
from contextlib import ExitStack
from datetime import timedelta
from itertools import count, cycle, product
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from reference import Reference
from sharded import in_shards, whole

from nextwatch.store import clock, duck, metadata
from nextwatch.store.clock import DAY, HOUR, MINUTE, SECOND
from nextwatch.store.feature_store import FeatureStore, request_time
from nextwatch.store.features import columns, registry
from nextwatch.store.features.aggregations import Count, Last, Latest, Max, Mean, Min, Sum
from nextwatch.store.features.columns import REQUEST_TIME
from nextwatch.store.features.definitions import Definitions, Key, StoredView
from nextwatch.store.features.fit import Fit
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.ingest import import_rows
from nextwatch.store.online import owners
from nextwatch.store.online.state import OnlineState
from nextwatch.store.workspace import Workspace

SETTINGS = settings(
    max_examples=int(os.environ.get("NEXTWATCH_EXAMPLES", "3")),
    stateful_step_count=14,
    derandomize=True,
    deadline=None,
    # Shrinking replays a history hundreds of times, at seconds each.
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)

START = 1_700_006_400 * SECOND
TILE = 5 * MINUTE
SHORT, LONG = timedelta(hours=2), timedelta(days=1)

USERS, VIDEOS, SHELVES = ["1", "11", "'; drop table"], ["1", "11", "007", "视频"], ["top", "o'clock"]
REQUESTS = [
    {"user_id": user, "video_id": video, "shelf": [*SHELVES, None][number % 3]}
    for number, (user, video) in enumerate(product([*USERS, "stranger"], [*VIDEOS, "unseen"]))
]

USER, VIDEO, SHELF = Key(name="user_id"), Key(name="video_id"), Key(name="shelf")
CHANNEL, REGION = Key(name="channel_id", table="videos"), Key(name="region", table="users")

# A view of totals alone takes revised events back, where any other is rebuilt and so would hide a fault in that.
TOTALS = {
    "events": Count(),
    "shown": Count(on="impression", window=SHORT),
    "watches": Count(on="watch", window=LONG),
    "rated": Count("rating", on=("click", "like")),
    "seconds": Sum("watch_seconds"),
    "points": Sum("rating", window=SHORT, where={"shelf": "o'clock"}),
    "mean_seconds": Mean("watch_seconds", on="play", window=LONG),
    "mean_rating": Mean("rating", where={"rating": (-1.5, 4), "surface": "home"}),
}
EVERYTHING = TOTALS | {
    "shortest": Min("watch_seconds", on="watch"),
    "worst": Min("rating", window=SHORT),
    "longest": Max("watch_seconds", window=LONG),
    "watched_at": Max("timestamp", on="watch", dtype="time"),
    "kind": Latest("event"),
    "rating": Latest("rating", dtype="float64", window=SHORT),
    "words": Latest("query_tokens", dtype="text[]", items=2),
    "videos": Last("video_id", n=3, on="watch"),
    "serials": Last("serial", n=4, window=LONG, where={"surface": ("home", "feed")}),
    "times": Last("timestamp", n=2, dtype="time", window=SHORT),
    "tokens": Last("query_tokens", n=5, dtype="text[]"),
}
LATER = [Count(on="click"), Last("shelf", n=2, window=SHORT), Sum("rating", on="watch", window=timedelta(seconds=1000))]


def over_events(name, keys, features):
    named = {f"{name}_{feature}": aggregation for feature, aggregation in features.items()}
    return StoredView(name=name, table="events", watch_threshold_seconds=3, keys=keys, features=named)


VIEWS = [
    StoredView(
        name="catalogue",
        table="videos",
        keys=(VIDEO,),
        features={
            "channel": Latest("channel_id", dtype="text"),
            "duration": Latest("duration_seconds", dtype="float64"),
            "tags": Latest("tags", dtype="text[]", items=2),
            "studio": Latest("studio"),
        },
    ),
    StoredView(name="profile", table="users", keys=(USER,), features={"home": Latest("region", dtype="text")}),
    over_events("user", (USER,), EVERYTHING),
    over_events("channel", (CHANNEL,), TOTALS),
    over_events("user_channel", (USER, CHANNEL), EVERYTHING),
]
# Each history takes one of these, as the time of a step goes by the number of views.
OTHER_KEYS = [(VIDEO,), (USER, VIDEO), (SHELF,), (CHANNEL,), (REGION, SHELF)]

# Rows come from a seeded generator: with so few examples, strategies would give mostly tiny batches.
randoms = st.randoms(use_true_random=True)


class Crash(BaseException):
    pass


class StoreMachine(RuleBasedStateMachine):
    def __init__(self, use_servers, also_in_shards, in_buckets):
        super().__init__()
        self.also_in_shards = also_in_shards
        self.now = START
        self.exits = ExitStack()
        self.exits.enter_context(clock.replaced(lambda: self.now))
        if in_buckets:
            self.exits.enter_context(mock.patch.multiple(owners, _MOST_BYTES=1000, _BUCKETS=2))
        self.folder = Path(tempfile.mkdtemp())
        self.exits.callback(shutil.rmtree, self.folder)
        Workspace.create(self.folder).database.dispose()
        if use_servers:
            use_servers(self.folder)
        self.open()
        self.serials = count()
        self.sent = []
        self.identities = {}
        self.reference = Reference(lambda row: self.identities[row["serial"]])
        self.remembered = []
        self.agrees = False

    def open(self):
        self.workspace = Workspace(self.folder)
        self.exits.callback(self.workspace.database.dispose)
        self.store = FeatureStore(self.workspace)

    def define(self, views):
        self.views = views
        with self.workspace.lock:
            registry.write(self.workspace.database, b"", Definitions(views=tuple(views)))
            self.workspace.online.keep_up()

    def send(self, table, rows, live=False):
        accepted = self.reference.commit(table, rows, self.now, live)
        report = import_rows(self.workspace, table, rows, live=live)
        assert (report.accepted, report.errors) == (accepted, [])

    def moment(self, random, span):
        """Mostly on the edge of a tile or a microsecond off it, where ties and off-by-ones are."""
        return self.now // TILE * TILE - random.randrange(span // TILE) * TILE + random.choice([0, 0, 0, -1, 1, MINUTE])

    def event(self, random, span, **fixed):
        kind = random.choice(["impression", "outcome", "outcome", "click", "watch", "watch", "search", "like"])
        serial = f"n{next(self.serials)}"
        row = {
            "serial": serial,
            "event_id": random.choice([None, serial]),
            "event": "impression" if kind == "outcome" else kind,
            "user_id": random.choice(USERS),
            "video_id": None if kind == "search" else random.choice(VIDEOS),
            "timestamp": self.moment(random, span),
            "received_at": random.choice([None, None, None, self.moment(random, span)]),
            "surface": random.choice([None, "home", "feed"]),
            "shelf": random.choice([None, *SHELVES]),
            # Quarters add up exactly, so the reference needs no fixed-point arithmetic.
            "rating": random.choice([None, -1.5, 0, 0.25, 4, "unrated"]),
        }
        if kind == "outcome":
            row["clicked"] = random.random() < 0.7
        if kind in ("outcome", "watch"):
            row["watch_seconds"] = random.choice([None, 0, 2.75, 3, 60.5, 300, 4000])
            row["playback_id"] = random.choice([None, None, "p"])
        if kind == "search":
            row["query"] = random.choice(["Cats", "big, BIG cats", "猫咪 video", "?!"])
        self.sent.append(row | fixed)
        return row | fixed

    def events(self, random, span):
        return [self.event(random, span) for _ in range(random.randint(4, 16))]

    def video_edits(self, random, dated):
        return [
            {
                "video_id": video,
                "channel_id": random.choice([None, "a", "b", "c"]),
                "duration_seconds": random.choice([None, 0, 9000.5]),
                "tags": random.choice([None, ["x"], ["z", "y", "x"]]),
                "studio": random.choice([None, "north", "south"]),
                "received_at": self.moment(random, 6 * HOUR) if dated else None,
            }
            for video in random.sample(VIDEOS, random.randint(2, 4))
        ]

    @initialize(random=randoms)
    def begin(self, random):
        self.define([*VIEWS, over_events("other", random.choice(OTHER_KEYS), EVERYTHING)])
        self.send("videos", self.video_edits(random, dated=True))
        expiring = self.event(random, HOUR, timestamp=START - 2 * HOUR, received_at=START - HOUR)
        self.send("events", [*self.events(random, 6 * HOUR), *self.events(random, HOUR), expiring])

    @rule(random=randoms, live=st.booleans(), span=st.sampled_from([3 * HOUR, 2 * TILE, 2 * DAY]))
    def add_events(self, random, live, span):
        """New, late and backfilled events, with repeats from this batch and from earlier ones."""
        rows = self.events(random, span)
        repeats = [row | {"received_at": self.moment(random, span)} for row in random.sample(self.sent, 3)]
        self.send("events", rows + repeats, live)

    @rule(random=randoms, live=st.booleans())
    def report_progress(self, random, live):
        watches = [row for row in self.sent if row.get("playback_id")] or [self.event(random, HOUR, video_id="1")]
        reports = [
            self.event(random, HOUR, event="watch", clicked=None, playback_id="p", **changes)
            for watch in random.choices(watches, k=4)
            for changes in [
                {
                    "user_id": watch["user_id"],
                    "video_id": watch["video_id"],
                    "timestamp": watch["timestamp"] - random.choice([0, 0, TILE]),
                    "watch_seconds": random.choice([1, 3, 75.25, 5000]),
                }
            ]
        ]
        self.send("events", reports, live)

    @rule(random=randoms, live=st.booleans())
    def edit_videos(self, random, live):
        self.send("videos", self.video_edits(random, dated=False), live)

    @rule(random=randoms)
    def backdate_videos(self, random):
        self.send("videos", self.video_edits(random, dated=True))

    @rule(random=randoms, live=st.booleans())
    def edit_users(self, random, live):
        rows = [
            {
                "user_id": user,
                "region": random.choice([None, "east", "west"]),
                "received_at": random.choice([None, self.moment(random, 6 * HOUR)]),
            }
            for user in USERS
        ]
        self.send("users", rows, live)

    @rule(random=randoms)
    def add_feature(self, random):
        views, number = list(self.views), random.randrange(2, len(self.views))
        features = views[number].features | {f"added{next(self.serials)}": random.choice(LATER)}
        views[number] = views[number].model_copy(update={"features": features})
        self.define(views)

    @rule(rebuild=st.booleans())
    def materialize(self, rebuild):
        self.workspace.online.materialize(rebuild=rebuild)

    @rule(random=randoms)
    def compact(self, random):
        """Twice, so that the second file takes in the first, around an import."""
        for live in (True, False, True):
            self.send("events", self.events(random, HOUR), live)
            self.workspace.log.compactor.run()

    @rule()
    def restart(self):
        self.open()

    @rule(random=randoms)
    def crash_before_the_online_update(self, random):
        with mock.patch.object(OnlineState, "keep_up", side_effect=Crash):
            for table, rows in ("events", self.events(random, HOUR)), ("videos", self.video_edits(random, dated=True)):
                if self.reference.commit(table, rows, self.now):
                    with pytest.raises(Crash):
                        import_rows(self.workspace, table, rows)
        self.open()

    @rule(random=randoms)
    def write_from_another_process(self, random):
        """The reader keeps its memo, and has to learn what changed from the store."""
        reader = self.workspace, self.store
        self.open()
        self.send("events", self.events(random, HOUR), live=True)
        self.workspace, self.store = reader

    @rule(random=randoms)
    def pass_time(self, random):
        self.now = self.now // TILE * TILE + random.choice([TILE, HOUR, 2 * HOUR, 23 * HOUR]) - random.choice([0, 1])

    @precondition(lambda self: self.now > START and self.reference.first_request > self.now)
    @rule()
    def log_a_first_request(self):
        self.reference.first_request = self.now
        metadata.set_fact(self.workspace.database, "first_request_at", str(self.now))

    @invariant()
    def all_three_agree(self):
        self.agrees = False
        self.read_identities()
        plan = self.store.plan(self.store.definitions(), [name for view in self.views for name in view.features])

        def look_up(snapshot):
            at = int(request_time(snapshot)[REQUEST_TIME].view(np.int64)[0])
            # The last microsecond of the tile is where a window could close too soon.
            times = [at, (at // TILE + 1) * TILE - 1]
            with mock.patch.object(self.store, "join", side_effect=AssertionError("fell back to the join")):
                values = [self.store.look_up(snapshot, plan, entity_rows([time]), Fit()) for time in times]
            return snapshot.head.position, times, values

        position, (at, edge), (online, online_at_edge) = self.workspace.online.read(look_up)
        assert position == self.reference.position

        # Other times in the same join put several requests on each key, as training does.
        times = [at, edge, *(self.now // TILE * TILE + shift for shift in (-2 * HOUR, -TILE + 1, HOUR))]
        # The final replay joins in one part, and this in three, as a join of millions of rows does.
        with mock.patch("nextwatch.store.features.offline._PART_ROWS", len(REQUESTS) * len(times) // 3):
            offline = self.store.join(plan, entity_rows(times), Fit())
        assert_same(plain(offline), self.expected(position, times))
        assert_same(bits(online), bits(columns.take(offline, slice(len(REQUESTS)))))
        assert_same(bits(online_at_edge), bits(columns.take(offline, slice(len(REQUESTS), 2 * len(REQUESTS)))))
        self.remembered.append((plan.definitions.version, plan.features, position, at, bits(online)))
        self.agrees = True

    def teardown(self):
        with self.exits:
            # After a failure, a second one from here would only hide it.
            for version, features, position, at, served in self.remembered[::3] if self.agrees else ():
                plan = self.store.plan(registry.load(self.workspace.database, version), features)
                assert_same(bits(self.store.join(plan, entity_rows([at]), Fit(), position)), served)
            if self.agrees:
                self.a_small_join_agrees()
            if self.agrees and self.also_in_shards:
                self.shards_agree()

    def a_small_join_agrees(self):
        """It reads only a few keys and times of the log, and merges the events that its requests see alike."""
        plan = self.store.plan(self.store.definitions(), self.remembered[-1][1])
        times = [self.now // TILE * TILE + shift for shift in (-HOUR, -1, 0, HOUR + 1)]
        asked = [row for row in range(len(times) * len(REQUESTS)) if row % len(REQUESTS) in (1, 7)]
        with (
            mock.patch("nextwatch.store.features.history._FAR_LARGER", 0),
            mock.patch("nextwatch.store.features.narrowing._MOST_SHARE", 100),
        ):
            joined = self.store.join(plan, columns.take(entity_rows(times), asked), Fit())
        expected = self.expected(self.reference.position, times)
        assert plain(joined) == {name: [values[row] for row in asked] for name, values in expected.items()}

    def shards_agree(self):
        """With so little memory, each user is too large for a shard, and is joined in stretches."""
        plan = self.store.plan(self.store.definitions(), self.remembered[-1][1])
        rows = entity_rows([self.now // TILE * TILE - hours * HOUR + hours % 2 for hours in (3, -1, 30, 0, 2, 1)])
        sharded = in_shards(self.folder, memory=200_000)
        self.exits.callback(sharded.workspace.database.dispose)
        assert_same(bits(whole(sharded.join_blocks(plan, rows, Fit()))), bits(self.store.join(plan, rows, Fit())))
        sharded.materialize(rebuild=True)
        self.all_three_agree()

    def read_identities(self):
        log = self.workspace.log
        with duck.connect() as db:
            self.identities = dict(
                db.sql(f"SELECT serial, _identity FROM {log.scan(db, 'events', log.head())}").fetchall()
            )

    def expected(self, position, times):
        moments = [self.reference.at(position, time) for time in times]
        values = {}
        for view in self.views:
            rows = [moment.features(view, request) for moment in moments for request in REQUESTS]
            values |= {name: [repr(row[name]) for row in rows] for name in view.features}
        return values


def entity_rows(times):
    keys = {name: Texts.of([request[name] for request in REQUESTS] * len(times)) for name in REQUESTS[0]}
    return keys | {REQUEST_TIME: columns.times(np.repeat(times, len(REQUESTS)))}


def plain(values):
    """Each value's `repr`, which tells 1 from 1.0 and 0.0 from -0.0."""

    def one(value):
        if isinstance(value, list):
            return [one(item) for item in value]
        return clock.to_micros(value) if hasattr(value, "tzinfo") else value

    return {name: [repr(one(value)) for value in columns.to_list(col, len(col))] for name, col in values.items()}


def bits(values):
    return {
        name: column.decode().tolist() if isinstance(column, Texts) else [(row.dtype, row.tobytes()) for row in column]
        for name, column in values.items()
    }


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        for row, (got, wanted) in enumerate(zip(actual[name], values, strict=True)):
            assert got == wanted, f"{name} for {REQUESTS[row % len(REQUESTS)]} at time number {row // len(REQUESTS)}"


@pytest.mark.parametrize("backend", ["embedded", "servers"])
def test_both_paths_equal_the_reference_through_any_history(backend, request):
    use_servers = request.getfixturevalue("use_servers") if backend == "servers" else None
    # Sharding takes as long as the rest of a history, so only one in three is put through it.
    in_turn = cycle([(False, False), (not use_servers, True), (False, True)])
    run_state_machine_as_test(lambda: StoreMachine(use_servers, *next(in_turn)), settings=SETTINGS)
