"""A workspace as a Feast user sees it, with a clock that only the test moves."""

import shutil
from datetime import UTC, datetime, timedelta
from unittest import mock

import pandas as pd
from feast import FeatureStore

from nextwatch.store import clock, feature_store
from nextwatch.store.ingest import import_rows
from nextwatch.store.workspace import Workspace

T = datetime(2024, 3, 4, tzinfo=UTC)
TICK, SECOND, HOUR, DAY = timedelta(microseconds=1), timedelta(seconds=1), timedelta(hours=1), timedelta(days=1)


def event(kind, at, user="u", video="v", **more):
    return {"event": kind, "timestamp": at.isoformat(), "user_id": user, "video_id": video, **more}


class Site:
    def __init__(self, workspace):
        self.workspace = workspace
        self.feast = FeatureStore(str(workspace.feature_repo))
        self.now = T + DAY

    def add(self, *rows, table="events", live=False):
        report = import_rows(self.workspace, table, list(rows), live=live)
        assert report.errors == []

    def offline(self, features, rows, **options):
        return self.feast.get_historical_features(pd.DataFrame(rows), features, **options)

    def online(self, features, rows, **options):
        """Fails if the join answers in place of the online state."""
        with mock.patch.object(feature_store.FeatureStore, "join", side_effect=AssertionError("fell back to the join")):
            return self.feast.get_online_features(features, rows, **options)

    def both(self, features, rows, at):
        """The features' values at a time after all that is stored, once the two paths agree on them."""
        rows = [row | {"event_timestamp": at} for row in rows]
        names = [feature.partition(":")[2] for feature in features]
        offline = self.offline(features, rows).to_arrow().select(names)
        assert self.online(features, rows).to_arrow().select(names) == offline
        return offline.to_pydict()

    def value(self, feature, at, **keys):
        """One value, for user `u` and video `v` unless others are named."""
        ((value,),) = self.both([feature], [{"user_id": "u", "video_id": "v"} | keys], at).values()
        return value

    def past_value(self, feature, at, **keys):
        """As `value`, at a time that the online state has passed."""
        rows = [{"user_id": "u", "video_id": "v", "event_timestamp": at} | keys]
        name = feature.partition(":")[2]
        (value,) = self.offline([feature], rows).to_arrow()[name].to_pylist()
        assert self.feast.get_online_features([feature], rows).to_dict()[name] == [value]
        return value


def videos(answer):
    return [item.video_id for item in answer.items]


def watch(workspace, user, video_ids, seconds=30, **more):
    rows = [{"user_id": user, "video_id": v, "timestamp": clock.now(), "watch_seconds": seconds} for v in video_ids]
    import_rows(workspace, "events", [row | more for row in rows], live=True)


def copy_of(folder, parent):
    return Workspace(shutil.copytree(folder, parent / "workspace"))
