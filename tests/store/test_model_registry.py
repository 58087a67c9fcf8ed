import gc
from dataclasses import replace

import pytest

from nextwatch.serving import Recommender, audit
from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.models.registry import ModelRegistry


@pytest.fixture
def models(trained):
    """m1 is live. m2 to m4 are copies of it, each with a fit of its own."""
    models = ModelRegistry(trained)
    for number in "234":
        models.register(variant(models, trained, number))
    return models


def variant(models, workspace, term):
    bundle = models.load()
    fit = replace(bundle.fit, vocabularies=bundle.fit.vocabularies | {"extra": Vocabulary([term])})
    return replace(
        bundle, fit=fit, manifest=bundle.manifest.model_copy(update={"fit_version": fit.publish(workspace.fits)})
    )


def test_rollback_retraces_the_promotions_and_skips_nothing(models, trained):
    for model in "m3", "m3", "m2", "m4":
        models.promote(model)
    models.retire()
    assert [models.rollback() for _ in range(2)] == ["m4", "m2"]
    vectors = next((trained.data / "models/m3").glob("*.npy"))
    whole = vectors.read_bytes()
    vectors.write_bytes(whole[:-1])
    with pytest.raises(NextwatchError, match="damaged"):
        models.rollback()
    assert models.live_id() == "m2"
    vectors.write_bytes(whole)
    assert [models.rollback() for _ in range(2)] == ["m3", "m1"]
    with pytest.raises(NextwatchError, match="No model was live before"):
        models.rollback()


def test_prune_spares_what_is_needed_and_ids_are_not_used_again(models, trained):
    fits = {manifest.id: manifest.fit_version for manifest in models.manifests()}
    with Recommender(trained) as recommender:
        recommender.recommend("u1")
    del recommender
    models.promote("m2"), models.promote("m3")
    in_a_server, in_training = models.load("m4"), variant(models, trained, "5")
    gc.collect()

    assert models.prune(1, dry_run=True).models == ["m1"] and len(models.manifests()) == 4
    pruned = models.prune(0)
    assert (pruned.models, pruned.fits) == (["m1", "m4"], [in_training.manifest.fit_version])
    assert sorted(path.name for path in (trained.data / "models").iterdir()) == ["m2", "m3"]
    assert audit(trained).mismatches == 0
    assert models.load(models.register(in_training).id).manifest.id == "m5"
    del in_a_server
    gc.collect()
    assert models.prune(1).fits == [fits["m4"]]

    assert models.rollback() == "m2"
    with pytest.raises(NextwatchError, match="m1, which was live before, was pruned"):
        models.rollback()
