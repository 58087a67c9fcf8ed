import pytest

from nextwatch.store.errors import NextwatchError
from nextwatch.training.comparison.auto import Auto
from nextwatch.training.comparison.variants import Changes, configured, variants


def test_each_change_makes_a_variant_of_the_rankers_that_it_applies_to():
    models = configured(["dcn", "lightgbm", "dcn"], {}, {"hidden": [16, 8], "without": ["x:*"]})
    changes = Changes(without=["a:*, b:c"], depths=[0, 2, 3], objectives=["click"], vary={"leaves": [7]})
    found = {variant.label: variant for variant in variants(models, changes)}
    assert {label: variant.against for label, variant in found.items()} == {
        "dcn": None,
        **dict.fromkeys(["dcn, without a:*, b:c", "dcn, depth 0", "dcn, depth 3", "dcn, click", "lightgbm"], "dcn"),
        **dict.fromkeys(["lightgbm, without a:*, b:c", "lightgbm, click", "lightgbm, leaves=7"], "lightgbm"),
    }
    assert [found[f"dcn, depth {depth}"].model.hidden for depth in (0, 3)] == [(), (32, 16, 8)]
    assert found["lightgbm, without a:*, b:c"].model.without == ("x:*", "a:*", "b:c")


def test_a_ranker_with_no_layers_has_no_variants_by_depth():
    found = variants(configured(["lr", "fm", "dcn"], {}, {}), Changes(depths=[0, 1], vary={"embedding": [4]}))
    labels = ["lr", "fm", "fm, embedding=4", "dcn", "dcn, depth 0", "dcn, depth 1", "dcn, embedding=4"]
    assert [variant.label for variant in found] == labels


def test_one_rankers_own_settings_stay_its_own():
    own = {"name": "lightgbm", "learning_rate": 0.3, "objective": "tweedie", "without": ["x:*"]}
    trees, network = configured(["lightgbm", "dcn"], own, {})
    assert (trees.learning_rate, trees.objective) == (0.3, "tweedie")
    assert network == type(network)(name="dcn", without=["x:*"])


def test_an_objective_is_tried_on_the_rankers_that_have_it():
    models = configured(["dcn", "lightgbm"], {}, {"objective": "click"})
    labels = [variant.label for variant in variants(models, Changes(objectives=["tweedie"]))]
    assert labels == ["dcn", "lightgbm", "lightgbm, tweedie"]


@pytest.mark.parametrize(
    ("rankers", "changes", "message"),
    [
        (["bert"], {}, "no ranker 'bert'"),
        (["lightgbm"], {"depths": [1]}, "ranker.hidden: none of the rankers compared has it"),
        (["dcn", "lightgbm"], {"objectives": ["love"]}, "ranker.objective: Input should be"),
        (["dcn"], {"vary": {"embedding": [8, 0]}}, "ranker.embedding: Input should be greater than 0"),
    ],
)
def test_a_mistake_is_named(rankers, changes, message):
    with pytest.raises(NextwatchError, match=message):
        variants(configured(rankers, {}, {}), Changes(**changes))


@pytest.mark.parametrize("key", ["budget_ms", "by", "among", "nonsense"])
def test_a_mistake_in_autos_settings_is_named(key):
    with pytest.raises(NextwatchError, match=f"ranker.{key}"):
        Auto({"name": "auto", key: "wrong"})
