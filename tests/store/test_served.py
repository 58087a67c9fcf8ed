import pyarrow as pa
import pytest

from nextwatch.serving import Recommender
from nextwatch.store import clock, duck, served
from nextwatch.store.errors import NextwatchError


def test_an_empty_log_has_the_columns(workspace):
    assert len(served.requests(workspace)) == 0
    assert {"request_id", "arm", "video_id", "position"} < set(served.items(workspace).column_names)


def test_items_are_what_was_returned_with_the_features_that_were_read(trained, regular):
    start, answers = (clock.now() // clock.DAY + 2) * clock.DAY - 1, []
    with Recommender(trained) as recommender:
        for tick, k in enumerate([3, 2, 1]):
            with clock.replaced(lambda tick=tick: start + tick):
                answers.append(recommender.recommend(regular, k, explain=True, surface="home"))
    assert [path.parent.name for path in served.files(trained)] == [served.day_of(start), served.day_of(start + 1)]

    names = ["impression_count", "watched_ids", "never_declared"]
    table = pa.concat_tables(served.item_batches(trained, features=names, more=["request.surface"]))
    columns = "request_id", "video_id", "position", "score", "feature.impression_count", "feature.watched_ids"
    refs = "user_video:impression_count", "user_history:watched_ids"
    assert list(zip(*(table[name].to_pylist() for name in columns), strict=True)) == [
        (answer.request_id, item.video_id, place, item.score, *(item.features[ref] for ref in refs))
        for answer in answers
        for place, item in enumerate(answer.items, 1)
    ]
    assert set(table["request.surface"].to_pylist()) == {"home"}
    assert served.requests(trained, start + 1, start + 2)["request_id"].to_pylist() == [answers[1].request_id]

    db = duck.connect()
    assert served.scan(db, trained, 0, start) is None
    scanned = served.scan(db, trained, start + 2, clock.NEVER, ["surface", "device"])
    query = f"SELECT video_id, epoch_us(timestamp), position, policy, surface, device FROM {scanned}"
    assert db.sql(query).fetchall() == [(answers[2].items[0].video_id, start + 2, 1, answers[2].model, "home", None)]

    served.files(trained)[0].write_bytes(b"half")
    with pytest.raises(NextwatchError, match="is damaged"):
        served.items(trained)
