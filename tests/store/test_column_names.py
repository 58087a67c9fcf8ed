"""A user's own column can have any name, including those that our SQL uses for its own ends."""

import re
from pathlib import Path

from nextwatch import serving, training
from nextwatch.store import clock, features
from nextwatch.store.ingest import import_rows
from nextwatch.store.ingest.mapping import Mapping
from nextwatch.store.ingest.options import DEFAULTS
from nextwatch.training.checks import check

ROOT = Path(features.__file__).parents[2]
TABLES = ("events", "videos", "users")


def names_in_our_sql():
    source = "".join(path.read_text() for top in ("store", "training") for path in (ROOT / top).rglob("*.py"))
    names = re.findall(
        r"(?:\bAS|JOIN|FROM|WITH|TABLE|WINDOW) ([a-z][a-z0-9_]*)|[)}] ([a-z]+) (?:ON|LEFT|USING)", source
    )
    found = {one or other for one, other in names} | {"key0", "value0", "code0", "key", "e", "o"}
    return sorted(name for name in found if not any(Mapping(table, DEFAULTS).recognises(name) for table in TABLES))


def test_every_name_can_be_a_column_of_every_table(workspace):
    own = dict.fromkeys(names_in_our_sql(), "1")
    assert {"since", "until", "value", "spell"} <= own.keys()
    start = clock.now() - clock.DAY
    workspace.online.materialize()
    for live in (False, True):
        events = [
            own
            | {"user_id": n % 7, "video_id": n % 5, "timestamp": start + (2 * n + live) * clock.MINUTE}
            | {"event": "impression", "clicked": n % 2, "watch_seconds": n % 2 * 9, "playback_id": n}
            for n in range(60)
        ]
        rows = {
            "events": events,
            "videos": [own | {"video_id": n, "channel_id": f"c{live}"} for n in range(5)],
            "users": [own | {"user_id": n, "region": f"r{live}"} for n in range(7)],
        }
        for table, batch in rows.items():
            assert import_rows(workspace, table, batch, live=live).accepted == len(batch)
    assert check(workspace).days
    training.train(workspace, {"retriever.name": "popular", "ranker.name": "lightgbm"})
    with serving.Recommender(workspace) as recommender:
        assert len(recommender.recommend("new").items) == 5
    assert serving.audit(workspace).mismatches == 0
