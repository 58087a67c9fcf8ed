import numpy as np
import pytest

from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.models.inputs import FIRST_TERM, Inputs
from nextwatch.training.rankers.base import Labelled, RankingTask

INPUTS = Inputs(
    numbers={"duration_seconds": 1, "keenness": 1, "user_mean_seconds": 1},
    texts={"surface": "ranking/surface", "video_id": "ranking/video_id", "watched_ids": "ranking/video_id"},
)
VOCABULARIES = {"ranking/surface": Vocabulary("ab"), "ranking/video_id": Vocabulary("abcdefghij")}


class World:
    """Impressions whose truth is known. A keen user and a late letter are clicked more, and a later position less."""

    def __init__(self, click_logit=0.0):
        self.click_logit = click_logit

    def rows(self, count, seed):
        random = np.random.default_rng(seed)
        lengths, keenness = np.exp(random.uniform(2, 6, count)), random.normal(size=count)
        batch = {
            "numbers": np.column_stack([lengths, keenness, np.where(random.random(count) < 0.2, np.nan, 9)]),
            "surface": random.integers(FIRST_TERM, FIRST_TERM + 2, (count, 1), np.int32),
            "video_id": random.integers(FIRST_TERM, FIRST_TERM + 10, (count, 1), np.int32),
            "watched_ids": np.sort(random.integers(-4, FIRST_TERM + 10, (count, 4), np.int32)).clip(0),
        }
        batch["numbers"] = batch["numbers"].astype(np.float32)
        clicked = random.random(count) < self.click_chance(batch)
        seconds = (clicked * lengths**0.5 * random.gamma(4, 1, count)).astype(np.float32)
        liked = clicked & (random.random(count) < np.where(batch["surface"][:, 0] == FIRST_TERM, 0.6, 0.05))
        ones = np.ones(count, np.float32)
        return Labelled(batch, seconds, clicked, ones, ones * np.nan, {"like": liked.astype(np.float32)})

    def click_chance(self, batch):
        logits = self.click_logit + batch["numbers"][:, 1] + 0.3 * (batch["video_id"][:, 0] - 6.5)
        return 1 / (1 + np.exp(-logits))

    def seconds(self, batch):
        return self.click_chance(batch) * batch["numbers"][:, 0] ** 0.5 * 4

    def task(self, count=6000):
        return RankingTask(self.rows(count, 0), self.rows(count // 2, 1), INPUTS, VOCABULARIES, 0, True)


@pytest.fixture(scope="session")
def world():
    return World
