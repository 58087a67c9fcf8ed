import numpy as np

from nextwatch.store import clock
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.models import histories, stages


def test_users_get_the_same_vectors_alone_together_and_in_chunks(trained, monkeypatch):
    store = FeatureStore(trained)
    bundle = store.models.load()
    users = ["u3", "unknown", "u7", "u3", "u1", "u2", "u7", "u4", "u5", "u6"]
    rows = {"user_id": Texts.of(users), "event_timestamp": columns.times(clock.now())}
    features = store.join(store.plan(store.definitions(), bundle.retriever.spec.inputs.features), rows, bundle.fit)
    alone = np.vstack([bundle.retriever.user_vectors(columns.take(features, [row]), 1) for row in range(10)])
    assert len(np.unique(alone, axis=0)) == 8
    np.testing.assert_allclose(bundle.retriever.user_vectors(features, 10), alone, atol=1e-5)

    # The last chunk has one row, which must not be taken to stand for all.
    monkeypatch.setattr(stages, "_USER_CHUNK_ROWS", 9)
    monkeypatch.setattr(histories, "_CHUNK_ROWS", 2)
    monkeypatch.setattr(histories, "_ROWS_A_THREAD", 2)
    np.testing.assert_allclose(bundle.retriever.user_vectors(features, 10), alone, atol=1e-5)


def test_a_model_of_users_sees_each_distinct_row_once_and_no_needless_padding():
    seen = []

    def model(batch):
        seen.append(batch["watched"].tolist())
        return batch["numbers"] + batch["watched"].sum(axis=1, keepdims=True)

    watched = np.array([[0, 5, 2], [0, 0, 7], [0, 5, 2], [0, 5, 2]], np.int32)
    numbers = np.array([[1], [1], [1], [2]], np.float32)
    assert histories.run(model, {"numbers": numbers, "watched": watched}).tolist() == [[8], [8], [8], [9]]
    assert seen == [[[0, 7], [5, 2], [5, 2]]]
