import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import sparse

from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.training.candidates import Watched
from nextwatch.training.retrievers.examples import Step
from nextwatch.training.retrievers.losses import gramian_loss, in_batch_softmax_loss, sampled_softmax_loss
from nextwatch.training.retrievers.towers import Towers, VideoTower
from nextwatch.training.retrievers.two_tower import TwoTowerRetriever


def test_sampled_softmax_divides_each_sample_by_its_chance():
    loss = sampled_softmax_loss(torch.zeros(1), torch.zeros(1, 2), torch.tensor([0.5, 0.1]), torch.zeros(1, 2).bool())
    assert float(loss) == pytest.approx(math.log(1 + 2 + 10))


def test_sampling_the_label_itself_is_not_a_negative():
    loss = sampled_softmax_loss(torch.zeros(2), torch.zeros(2, 1), torch.ones(1), torch.ones(2, 1).bool())
    assert loss.tolist() == [0, 0]


def test_the_in_batch_softmax_subtracts_the_log_of_each_videos_chance():
    losses = in_batch_softmax_loss(torch.zeros(2, 2), torch.arange(2), torch.tensor([0.9, 0.1]), torch.eye(2).bool())
    assert losses.tolist() == pytest.approx([2.303, 0.105], abs=1e-3)


@pytest.mark.parametrize(("labels", "expected"), [([1, 1], 0), ([1, 2], math.log(2))])
def test_a_video_that_is_in_a_batch_twice_is_not_its_own_negative(labels, expected):
    videos = Vocabulary("abc")
    task = SimpleNamespace(videos=videos, start=None, watched=Watched(sparse.csr_array((2, 3), dtype=np.int64)))
    network = Towers(None, VideoTower(len(videos), 4, None, None), None)
    objective = TwoTowerRetriever(name="two_tower")._objective(network, task, np.random.default_rng(0))
    labels = np.array(labels)
    step = Step(torch.zeros(2, 5), labels, np.zeros(2, int), torch.ones(2), np.arange(2), np.arange(2), labels)
    assert objective.loss(step).tolist() == pytest.approx([expected] * 2)


def test_the_gramian_penalty_is_the_mean_square_of_every_pairs_inner_product():
    users, videos = torch.randn(2, 5, 3)
    pairs = users @ videos.T
    torch.testing.assert_close(gramian_loss(users, videos, 2), (pairs.diag() - 1) ** 2 + 2 * (pairs**2).mean(dim=1))
