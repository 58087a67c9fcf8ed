import json
from unittest import mock

import pyarrow.compute as pc
import pytest
from helpers import copy_of
from typer.testing import CliRunner

from nextwatch.cli.main import app
from nextwatch.store.errors import NextwatchError
from nextwatch.store.ingest import import_rows
from nextwatch.store.models.cards import Comparison, Cost
from nextwatch.store.models.registry import ModelRegistry
from nextwatch.training import compare, ranking, train
from nextwatch.training.cards import HeldOut
from nextwatch.training.comparison import contest, plotting
from nextwatch.training.scorecard import MEASURES

QUICK = {"retriever.name": "popular", "ranker.max_trees": 15}


@pytest.fixture(scope="module")
def compared(imported_folder, tmp_path_factory):
    """The workspace, what the command printed, and how many sets of samples it built."""
    workspace = copy_of(imported_folder, tmp_path_factory.mktemp("compared"))
    settings = [word for key, value in QUICK.items() for word in ("--set", f"{key}={value}")]
    asked = ["--ranker", "lightgbm", "--without", "user_video:*", "--objective", "click", "--vary", "max_trees=1"]
    with mock.patch.object(ranking, "ranking_samples", wraps=ranking.ranking_samples) as built:
        result = CliRunner().invoke(app, ["-C", str(workspace.root), "compare", *asked, *settings])
    assert result.exit_code == 0, result.exception
    return workspace, result.stdout, built.call_count


def test_variants_are_paired_on_samples_that_are_built_once(compared):
    workspace, _, built = compared
    whole, ablated, clicks, stump = Comparison.last(workspace.data).entries
    assert built == 3
    assert whole.card.fit.keys() == MEASURES.keys()
    assert sum(part.rows for part in whole.card.calibration) == whole.card.rows == stump.card.rows
    assert (ablated.against, ablated.settings["without"]) == ("lightgbm", ["user_video:*"])
    assert ablated.difference["rmse"].value != 0
    gap = stump.difference["xauc"]
    assert gap.value == pytest.approx(stump.card.fit["xauc"].value - whole.card.fit["xauc"].value)
    assert gap.low < gap.value < gap.high < 0
    assert stump.card.cost.bytes < whole.card.cost.bytes
    # A chance is not a number of seconds.
    assert (clicks.card.fit.keys() & {"rmse", "xauc"}, clicks.card.calibration) == ({"xauc"}, [])
    assert ModelRegistry(workspace).manifests() == []


def test_the_command_prints_every_measure_and_draws(compared, tmp_path):
    workspace, printed, _ = compared
    report = Comparison.last(workspace.data)
    assert all(measure.title.replace("predicted", "pred.") in printed for measure in MEASURES.values())
    assert f"{report.entries[0].card.fit['pair_loss'].value:.3f} ±" in printed
    assert report.verdict in " ".join(printed.split())
    assert (workspace.root / "compare.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(NextwatchError, match=r"End the name in \.png"):
        plotting.draw(report, tmp_path / "plot.txt")


def slow_trees(data, fitted, samples):
    return Cost(rows_per_second=1, latency_ms=9 if fitted.ranker.spec.name == "lightgbm" else 2, bytes=1)


def test_auto_takes_the_best_on_validation_that_is_fast_enough(imported, monkeypatch):
    monkeypatch.setattr(contest, "cost_of", slow_trees)
    judged = mock.Mock(wraps=HeldOut)
    monkeypatch.setattr(contest, "HeldOut", judged)
    # The network's steps are far too large, so the trees fit better.
    settings = QUICK | {"ranker.name": "auto", "ranker.among": ["lightgbm", "lr"], "ranker.max_rounds": 1}
    manifest = train(imported, settings | {"ranker.batch_size": 16, "ranker.table_rate": 10})
    assert manifest.ranker.name == manifest.settings["ranker"]["name"] == "lr"
    assert manifest.card.choice.startswith("The best on validation within 5 ms is lr (XAUC")
    assert "Past the budget, lightgbm" in manifest.card.choice
    ((data, rows),) = (call.args for call in judged.of.call_args_list)
    assert data.periods.validation <= rows.times.min() <= rows.times.max() < data.periods.test

    with pytest.raises(NextwatchError, match=r"No ranker scores 500 candidates within 5 ms\. The fastest is lightgbm"):
        train(imported, QUICK | {"ranker.name": "auto", "ranker.among": ["lightgbm"]})


def test_a_trained_model_has_a_card(trained):
    manifest = ModelRegistry(trained).manifest("m1")
    card, measured = manifest.card, manifest.metrics["watch_time"]["ranker"]
    assert card.fit["xauc"].low < card.fit["xauc"].value == pytest.approx(measured["xauc"])
    assert len(card.calibration) == 10
    assert min(card.cost.rows_per_second, card.cost.latency_ms, card.cost.bytes) > 0
    assert json.loads(CliRunner().invoke(app, ["-C", str(trained.root), "models", "show", "m1", "--json"]).stdout)[
        "card"
    ]


@pytest.mark.parametrize("asked", [{"resume": "live"}, {"resume_passes": 1}, {"samples.source": "both"}])
def test_what_only_train_can_do_is_refused(workspace, asked):
    with pytest.raises(NextwatchError, match=r"`compare` .* cannot"):
        compare(workspace, train=asked)


def test_a_log_of_watches_alone_is_compared_by_order_whatever_the_workspace_asks_of_train(workspace, site, caplog):
    (workspace.root / "nextwatch.toml").write_text('[train]\nresume = "live"\nsamples.source = "both"')
    watches = site.events.filter(pc.field("event") == "watch").select(["user_id", "video_id", "timestamp"])
    import_rows(workspace, "events", watches)
    report = compare(workspace, ["lightgbm"], train=QUICK)
    assert (report.by, report.entries[0].card.fit.keys()) == ("grouped_auc", {"auc", "grouped_auc", "pair_loss"})
    assert report.entries[0].card.fit["grouped_auc"].value > 0.5
    assert "trained from nothing" in caplog.text and "learn from all the rows" in caplog.text
    with pytest.raises(NextwatchError, match="keep_negatives thins out impressions"):
        compare(workspace, train={"samples.keep_negatives": 0.5})
