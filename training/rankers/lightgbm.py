"""Gradient-boosted trees with a Tweedie loss, which suits labels that are mostly zero and long-tailed."""

from pydantic import Field, PositiveFloat, PositiveInt

from nextwatch.store.models.runtimes import Format, flatten
from nextwatch.training.rankers.base import Labelled, RankerModel, RankingTask

# Trees memorise ids. Text features with more terms than this are left to the counts and the retrieval score.
_MOST_CATEGORIES = 200


class LightGBMRanker(RankerModel):
    max_trees: PositiveInt = 400
    leaves: int = Field(31, ge=2)
    learning_rate: PositiveFloat = 0.05
    patience: PositiveInt = 30

    def train(self, task: RankingTask) -> tuple[Format, bytes]:
        import lightgbm

        first_text = sum(task.inputs.numbers.values())
        sizes = [len(task.vocabularies[vocabulary]) for vocabulary in task.inputs.texts.values()]
        texts = dict(enumerate(sizes, first_text))

        def dataset(rows: Labelled) -> lightgbm.Dataset:
            matrix = flatten(rows.batch)
            matrix[:, [column for column, size in texts.items() if size > _MOST_CATEGORIES]] = 0
            return lightgbm.Dataset(matrix, rows.labels, categorical_feature=list(texts))

        parameters = {
            "objective": "tweedie",
            "num_leaves": self.leaves,
            "learning_rate": self.learning_rate,
            "min_data_in_leaf": min(200, len(task.training) // 50 + 1),
            "feature_fraction": 0.7,
            "lambda_l2": 10,
            "early_stopping_round": self.patience if len(task.validation) else 0,
            "seed": task.seed,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        held_out = [dataset(task.validation)] if len(task.validation) else []
        booster = lightgbm.train(parameters, dataset(task.training), self.max_trees, held_out)
        return "lightgbm", booster.model_to_string().encode()
