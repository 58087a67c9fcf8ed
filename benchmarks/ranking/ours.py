"""nextwatch's side: `fit_ranker`, and the exported model as a bundle holds it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import timing
from benchmarks.harness.works import Works
from benchmarks.ranking import workload
from benchmarks.ranking.workload import CLICKED, RAW, Rows, Workload
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.models import runtimes
from nextwatch.store.models.inputs import FIRST_TERM, Batch, Inputs
from nextwatch.store.models.stages import Ranker
from nextwatch.training.rankers import RANKERS, Fitted, fit_ranker
from nextwatch.training.rankers.base import Labelled, RankingTask

_SIZES = {
    "embedding": workload.EMBEDDING,
    "hidden": workload.HIDDEN,
    "cross_layers": workload.CROSS_LAYERS,
    "batch_size": workload.BATCH,
    "learning_rate": workload.RATE,
}
# With nothing to stop by: one pass.
_ROUNDS = 4


class Ours(Works):
    def __init__(self, folder: str, seed: str, *models: str) -> None:
        self.models, self.data = models, Workload.load(Path(folder), RAW)
        parts = self.data.parts
        validation = parts.get("validation") or workload.take(parts["test"], slice(0))
        inputs = Inputs(numbers={"all": parts["test"][RAW].shape[1]}, texts=self.data.texts)
        terms = {name: Vocabulary(map(str, range(size - FIRST_TERM))) for name, size in self.data.sizes.items()}
        self.task = RankingTask(self._rows(parts["training"]), self._rows(validation), inputs, terms, int(seed), False)

    def crosses(self) -> timing.Figures:
        figures = {}
        for name in self.models:
            defaults = RANKERS[name](name=name).model_dump()
            sizes = {key: value for key, value in _SIZES.items() if defaults.get(key)}
            fitted = self._fit(
                name, self.task, **sizes, **({} if len(self.task.validation) else {"max_rounds": _ROUNDS})
            )
            np.save(f"{name}.npy", fitted.ranker.predict_batch(self._batch(self.data.parts["test"])).expected)
            figures |= {f"{name} speed": fitted.rows_per_second, f"{name} latency": self._latency(fitted.ranker)}
        return figures | {"peak": timing.peak_bytes()}

    def inference(self) -> timing.Figures:
        """At their default sizes. The weights do not matter, so they hardly train."""
        task, figures = replace(self.task, training=self.task.training[:5000]), {}
        for name in self.models:
            ranker = self._fit(name, task, max_rounds=1).ranker
            figures |= {f"{name} latency": self._latency(ranker), f"{name} bytes": len(ranker.model)}
        return figures

    def trees(self) -> timing.Figures:
        """The same 200 trees both ways. LightGBM is handed its matrix ready-made."""
        import lightgbm

        task = replace(self.task, validation=self.task.validation[:0])
        ranker = self._fit("lightgbm", task, max_trees=200).ranker
        booster = lightgbm.Booster(model_str=ranker.model.decode())

        def theirs(matrix: np.ndarray) -> np.ndarray:
            return booster.predict(matrix, raw_score=True, num_threads=1)

        test = self._batch(self.data.parts["test"])
        return {
            "ours": self._latency(ranker),
            "theirs": self.data.latency(lambda rows: runtimes.flatten(self._batch(rows)), theirs),
            "difference": float(abs(ranker.logits(test)[:, 0] - theirs(runtimes.flatten(test))).max()),
        }

    def _fit(self, name: str, task: RankingTask, **settings: object) -> Fitted:
        return fit_ranker(RANKERS[name](name=name, objective="click", calibrate=False, **settings), task)

    def _latency(self, ranker: Ranker) -> float:
        model, tables = runtimes.detach_tables(ranker.spec.format, ranker.model)
        return self.data.latency(self._batch, replace(ranker, model=model, tables=tables).predict_batch)

    def _batch(self, rows: Rows) -> Batch:
        return {name: rows[name] for name in (RAW, *self.data.texts)}

    def _rows(self, rows: Rows) -> Labelled:
        ones = np.ones(len(rows[CLICKED]), np.float32)
        return Labelled(self._batch(rows), ones * rows[CLICKED], rows[CLICKED], ones, ones * np.nan, {})


if __name__ == "__main__":
    Ours.main()
