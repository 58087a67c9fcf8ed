"""The default ranker against tuned LightGBM on KuaiRand, through `train` and `score`, over three rolling splits.

NEXTWATCH_DATA=FOLDER python -m benchmarks.ranking.watch_time [--set KEY=VALUE]...
"""

import json
from datetime import datetime

import numpy as np
import pandas as pd

from benchmarks.harness import report, sites
from benchmarks.harness.options import Options
from benchmarks.ranking import kuairand
from nextwatch.serving import score
from nextwatch.store.models.stages import Ranker, StageSpec
from nextwatch.store.workspace import Workspace
from nextwatch.training import train
from nextwatch.training.metrics import xauc
from nextwatch.training.rankers import RANKERS
from nextwatch.training.rankers.base import RankingTask, Trained
from nextwatch.training.rankers.lightgbm import LightGBMRanker
from nextwatch.training.scorecard import Judge

# Each is predicted by models that saw everything before it. KuaiRand's days are in UTC+8.
DAYS = ("2022-05-03", "2022-05-04", "2022-05-05")
TRIALS = 16
SPACE = {
    "variance_power": (1.1, 1.3, 1.5, 1.7),
    "leaves": (7, 15, 31, 63),
    "leaf_rows": (50, 200, 500),
    "feature_share": (0.4, 0.7, 1.0),
    "l2": (1, 10, 100),
    "learning_rate": (0.03, 0.05),
}


class TunedTweedie(LightGBMRanker):
    """The best of a random search, by its places in XAUC and in RMSE on the validation period."""

    def train(self, task: RankingTask) -> Trained:
        random, rows, trials, losses = np.random.default_rng(0), task.validation, [], []
        for _ in range(TRIALS):
            settings = {name: values[random.integers(len(values))] for name, values in SPACE.items()}
            trials.append(own := LightGBMRanker(name=self.name, max_trees=1000, **settings).train(task))
            spec = StageSpec(name=self.name, inputs=task.inputs, format=own.format, heads=own.heads)
            seconds = Ranker(spec, own.content, task.vocabularies).predict_batch(rows.batch).expected
            losses.append((-xauc(rows.labels, seconds), np.mean((rows.labels - seconds) ** 2)))
        return trials[np.argsort(np.argsort(losses, axis=0), axis=0).sum(axis=1).argmin()]


def predictions(workspace: Workspace, rows: pd.DataFrame, day: str, settings: dict[str, object]) -> np.ndarray:
    model = train(workspace, settings, until=datetime.fromisoformat(f"{day}T00:00+08:00")).id
    return score(workspace, rows, kuairand.FORMAT, model)["expected_watch_seconds"].to_numpy()


def compared(name: str, rows: pd.DataFrame) -> report.Row:
    judge = Judge(rows.user_id.to_numpy(), rows.play_time_ms.to_numpy() / 1000, rows.is_click.to_numpy())
    cards = [judge.score(rows[side].to_numpy()) for side in ("ours", "theirs")]
    gaps, cells = cards[0].minus(cards[1]), [name, f"{len(rows):,}"]
    for measure, digits in (("xauc", 3), ("rmse", 2), ("predicted_over_actual", 3)):
        cells.append(", ".join(f"{card.estimates[measure].value:.{digits}f}" for card in cards))
        if measure != "predicted_over_actual":
            gap, places = gaps[measure], digits + (measure == "xauc")
            cells.append(report.interval(gap, f"+.{places}f"))
    return tuple(cells)


def main() -> None:
    parser = Options(__doc__)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for nextwatch's side; JSON")
    own = {key: json.loads(value) for key, value in (pair.split("=", 1) for pair in parser.parse_args().set)}
    RANKERS["tuned"] = TunedTweedie
    log, splits = pd.read_csv(*kuairand.files("events")).drop_duplicates(), {}
    with sites.workspace() as workspace:
        kuairand.import_into(workspace)
        for day in DAYS:
            rows = log[log.date == int(day.replace("-", ""))]
            sides = {"ours": own, "theirs": {"ranker.name": "tuned"}}
            splits[day] = rows.assign(**{side: predictions(workspace, rows, day, sides[side]) for side in sides})
    splits["All three"] = pd.concat(splits.values())
    heads = ("Day", "Rows", "XAUC: ours, LightGBM", "Difference", "RMSE (s)", "Difference", "Predicted ÷ actual")
    report.print_table([compared(name, rows) for name, rows in splits.items()], heads)
    report.print_cost()


if __name__ == "__main__":
    main()
