import json
from dataclasses import replace

import numpy as np
import pytest

from nextwatch.serving import Recommender
from nextwatch.store.errors import NextwatchError
from nextwatch.store.models import runtimes
from nextwatch.store.models.bundle import Bundle, Manifest
from nextwatch.store.models.index import Exact, IndexSettings, base, build_index
from nextwatch.store.models.registry import ModelRegistry


@pytest.mark.parametrize("kind", ["faiss", "lsh"])
def test_an_index_is_stored_with_its_recall_and_each_file_is_checked(trained, tmp_path, monkeypatch, kind):
    bundle, folder, random = ModelRegistry(trained).load(), tmp_path / "bundle", np.random.default_rng(0)
    videos, users = (random.standard_normal((rows, 4), np.float32) for rows in (8000, 60))
    retriever = replace(bundle.retriever, videos=replace(bundle.retriever.videos, vectors=videos))
    index = build_index(videos, users, IndexSettings(kind=kind, recall=0.9))
    replace(bundle, retriever=retriever, index=index).save(folder, "m2")

    monkeypatch.setattr(base, "_MAPPED_FROM_BYTES", 1000)
    manifest = Manifest.model_validate_json((folder / "manifest.json").read_text())
    assert manifest.index.kind == kind and 0.9 <= manifest.index.users.recall < 1
    loaded = Bundle.load(folder, manifest, bundle.fit)
    assert not loaded.retriever.videos.vectors.flags.writeable
    assert all(np.array_equal(loaded.index.search(user, 500), index.search(user, 500)) for user in users)

    del loaded
    for path in set(folder.iterdir()) - {folder / "manifest.json"}:
        whole = path.read_bytes()
        for damaged in (b"", whole[:-1] + bytes([whole[-1] ^ 1])):
            path.write_bytes(damaged)
            with pytest.raises(NextwatchError, match=f"{path.name} is missing or damaged"):
                Bundle.load(folder, manifest, bundle.fit)
        path.write_bytes(whole)


def test_a_manifest_that_names_no_index_is_exact(trained):
    folder = trained.data / "models" / "m1"
    fields = json.loads((folder / "manifest.json").read_text())
    del fields["index"]
    fit = ModelRegistry(trained).load().fit
    assert isinstance(Bundle.load(folder, Manifest.model_validate(fields), fit).index, Exact)


def test_large_weights_are_stored_apart_and_give_the_same_scores(trained, regular, frozen_clock, monkeypatch):
    def scores():
        with Recommender(trained) as recommender:
            return {item.video_id: item.score for item in recommender.recommend(regular, 30).items}

    models, whole = ModelRegistry(trained), scores()
    monkeypatch.setattr(runtimes, "_LARGE_TABLE_BYTES", 5000)
    monkeypatch.setattr(base, "_MAPPED_FROM_BYTES", 5000)
    # The second time, it stores a bundle whose weights are apart already.
    for _ in range(2):
        models.promote(models.register(models.load()).id)
        assert scores() == pytest.approx(whole, rel=1e-4)
    before, after = models.load("m1").retriever, models.load().retriever
    assert not before.tables and len(after.model) < len(before.model) / 2
    assert after.tables and not any(table.flags.writeable for table in after.tables.values())
