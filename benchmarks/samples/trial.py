"""The default ranker, trained under some settings on a simulated site and held against its truth."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from benchmarks.harness import sites
from benchmarks.harness.report import print_table
from benchmarks.harness.sites import END
from nextwatch.simulator import SiteConfig, simulate
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.workspace import Workspace
from nextwatch.training.dataset import Dataset
from nextwatch.training.pipeline import chosen_models
from nextwatch.training.ranking import fit_stage, ranking_samples, ranking_task
from nextwatch.training.retrieval import RetrievalTrainer
from nextwatch.training.samples import REQUEST, request_keys
from nextwatch.training.settings import TrainSettings


class Trial:
    """Every variant is tested on the same rows: the impressions of the default test period."""

    def __init__(self, workspace: Workspace, truth: pd.DataFrame) -> None:
        self._store = FeatureStore(workspace)
        self._data = data = Dataset(self._store, self._settings({}), END)
        first, self._model = chosen_models(data.settings)
        retrieval, self._plan = RetrievalTrainer(data), data.ranking([])
        tuned = retrieval.tune(first)
        self._early, self._tuned = retrieval.early(first, tuned), tuned.retriever
        self._test = rows = ranking_samples(data, self._plan, self._tuned, *data.periods[2:], held_out=True)
        keys = pd.DataFrame({"request": rows.numbers(REQUEST), "video_id": rows.texts("video_id").decode()})
        self._truth = keys.merge(truth, "left", validate="one_to_one")

    def run(self, **samples: Any) -> dict[str, float]:
        """Ratios are of the predicted total to the true one. `order` is the rank correlation with the truth."""
        data = Dataset(self._store, self._settings(samples), END, self._data.fit) if samples else self._data
        periods, truth = self._data.periods, self._truth
        training = ranking_samples(data, self._plan, self._early, *periods[:2], held_out=False)
        validation = ranking_samples(data, self._plan, self._tuned, *periods[1:3], held_out=True)
        ranker = fit_stage(data, self._model, ranking_task(data, self._plan, training, validation)).ranker
        predicted = ranker.predict(self._test.columns, len(self._test))
        figures = {
            "rows": len(training),
            "click_rate": truth.click_probability.mean(),
            "seconds": predicted.expected.sum() / truth.expected_watch_seconds.sum(),
            "order": truth.expected_watch_seconds.corr(pd.Series(predicted.expected), "spearman"),
        }
        if "convert_probability" in truth:
            figures["converts"] = predicted.chances["convert"].sum() / truth.convert_probability.sum()
        print(samples, {name: round(float(value), 3) for name, value in figures.items()}, file=sys.stderr)
        return figures

    def _settings(self, samples: dict[str, Any]) -> TrainSettings:
        return TrainSettings.parse({"retriever": {"name": "popular"}, "samples": samples})


@contextmanager
def trial(config: SiteConfig) -> Iterator[Trial]:
    site = simulate(config, END)
    truth = site.truth.drop_columns(["request_id", "user_id", "timestamp"]).to_pandas()
    with sites.workspace(site) as workspace:
        yield Trial(workspace, truth.assign(request=request_keys(site.truth["request_id"])))


def report(results: dict[str, list[dict[str, float]]], heading: str, ratio: str) -> None:
    """A row for each variant, from its figures on each site."""
    rows = []
    for variant, figures in results.items():
        sites = pd.DataFrame(figures)
        each, mean = ", ".join(f"{value:.3f}" for value in sites[ratio]), sites.mean()
        rows.append((variant, f"{mean.rows:,.0f}", f"{mean[ratio]:.3f}", each, f"{mean.order:.3f}"))
    print_table(rows, (heading, "Training rows", "Predicted ÷ true", "By site", "Order"))
