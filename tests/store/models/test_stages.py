import numpy as np

from nextwatch.store import clock
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.models import stages


def test_users_get_the_same_vectors_in_chunks_as_together(trained, monkeypatch):
    store = FeatureStore(trained)
    bundle = store.models.load()
    rows = {"user_id": Texts.of([f"u{number}" for number in range(7)]), "event_timestamp": columns.times(clock.now())}
    features = store.join(store.plan(store.definitions(), bundle.retriever.spec.inputs.features), rows, bundle.fit)
    together = bundle.retriever.user_vectors(features, 7)
    assert len(np.unique(together, axis=0)) == 7

    # The last chunk has one row, which must not be taken to stand for all.
    monkeypatch.setattr(stages, "_USER_CHUNK_ROWS", 3)
    np.testing.assert_allclose(bundle.retriever.user_vectors(features, 7), together, atol=1e-5)
