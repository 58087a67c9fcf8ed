import math

import pytest
import torch

from nextwatch.training.rankers.youtube import weighted_logistic_loss
from nextwatch.training.retrievers.youtube import sampled_softmax_loss


@pytest.mark.parametrize("click_rate", [0.01, 0.44])
def test_weighted_logistic_odds_are_the_expected_watch_time_at_any_click_rate(click_rate):
    labels = torch.zeros(100)
    labels[: round(100 * click_rate)] = 50

    def slope(odds):
        logit = torch.tensor(math.log(odds), requires_grad=True)
        return float(torch.autograd.grad(weighted_logistic_loss(logit, labels), logit)[0])

    expected = 50 * click_rate
    assert slope(expected * 0.99) < 0 < slope(expected * 1.01)


def test_sampled_softmax_divides_each_sample_by_its_expected_draws():
    loss = sampled_softmax_loss(torch.zeros(1), torch.zeros(1, 2), torch.tensor([0.5, 0.1]), torch.zeros(1, 2).bool())
    assert float(loss) == pytest.approx(math.log(1 + 2 + 10))


def test_sampling_the_label_itself_is_not_a_negative():
    loss = sampled_softmax_loss(torch.zeros(2), torch.zeros(2, 1), torch.ones(1), torch.ones(2, 1).bool())
    assert float(loss) == 0
