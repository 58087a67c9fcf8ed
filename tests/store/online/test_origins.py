from nextwatch.store.feature_store import FeatureStore, request_time
from nextwatch.store.features.fit import Fit
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.ingest import import_files, import_rows


def test_a_file_named_live_is_an_import_like_any_other(workspace, tmp_path):
    import_rows(workspace, "videos", [{"video_id": "v", "channel_id": "old"}])
    import_rows(workspace, "events", [{"user_id": "u", "video_id": "v", "timestamp": "2024-03-04"}])
    workspace.online.materialize()
    (tmp_path / "live").write_text("video_id,channel_id,received_at\nv,new,2024-03-01\n")
    import_files(workspace, "videos", tmp_path / "live")

    store, rows = FeatureStore(workspace), {"user_id": Texts.of(["u"]), "video_id": Texts.of(["v"])}
    plan = store.plan(store.definitions(), ["last_channel_watch_at"])
    values = store.online.read(lambda snapshot: plan.run(rows | request_time(snapshot), snapshot, Fit()))
    assert str(values["last_channel_watch_at"][0]) == "2024-03-04T00:00:00.000000"
