import numpy as np
import pytest
import torch

from nextwatch.store.features.vocabulary import Texts, Vocabulary
from nextwatch.store.models import runtimes
from nextwatch.store.models.bundle import RETRIEVABLE
from nextwatch.store.models.inputs import FIRST_TERM, PADDING, UNKNOWN, Inputs, encode_texts
from nextwatch.training import networks
from nextwatch.training.encoders import EncoderSettings, HistoryEncoder
from nextwatch.training.layers import Numbers
from nextwatch.training.retrievers.towers import Towers, UserTower, VideoTower

INPUTS = Inputs(numbers={"age": 1, "watch_gap_seconds": 50}, texts={"watched_ids": RETRIEVABLE})
VOCABULARIES = {RETRIEVABLE: Vocabulary("abc")}
ENCODERS = [EncoderSettings(kind=kind, layers=2) for kind in ("mean", "gru", "lstm", "attention")]


def batch(ages, histories):
    gaps = np.tile([np.nan] * 49 + [30], (len(ages), 1))
    return {"numbers": np.column_stack([ages, gaps]).astype(np.float32), "watched_ids": np.array(histories, np.int32)}


@pytest.fixture(params=ENCODERS, ids=lambda settings: settings.kind)
def network(request):
    torch.manual_seed(0)
    encoder, training = request.param, batch([20, 40, np.nan], [[0]] * 3)
    users = UserTower(INPUTS, VOCABULARIES, torch.from_numpy(training["numbers"]), encoder, (8, 8, 4), 0.0, None)
    return Towers(users, VideoTower(3, 4, None, torch.ones(3)), None)


def test_a_term_between_known_ones_is_unknown_and_a_missing_one_is_padding():
    encoded = encode_texts(Texts.of(["4", "5", None]), Vocabulary(["1", "2", "3", "5"]))
    assert encoded.tolist() == [UNKNOWN, FIRST_TERM + 3, PADDING]


def test_an_empty_history_and_a_missing_number_give_finite_outputs_and_gradients(network):
    output = network(networks.tensors(batch([np.nan, np.inf], [[0, 0], [0, 2]])))
    output.square().sum().backward()
    gradients = [weight.grad for weight in network.parameters() if weight.grad is not None]
    assert output.isfinite().all()
    assert gradients and all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize("training", [True, False])
def test_padding_does_not_change_the_output(network, training):
    network.train(training)
    short, long = (network(networks.tensors(batch([30], [[0] * pad + [2, 4]]))) for pad in (0, 48))
    other = network(networks.tensors(batch([30], [[2, 3]])))
    torch.testing.assert_close(short, long)
    assert not torch.allclose(short, other)


def test_the_exported_model_equals_the_network_as_it_trains(network):
    rows = batch([30, np.nan, 1e9], [[0, 0, 0], [0, 1, 2], [4, 3, 2]])
    expected = network.train()(networks.tensors(rows)).detach().numpy()
    exported = runtimes.load("onnx", networks.export(network, networks.tensors(batch([1], [[2, 3]]))))
    np.testing.assert_allclose(exported(rows)[0], expected, atol=1e-5)


def test_numbers_are_held_to_their_training_range_and_one_never_seen_has_no_effect():
    numbers = Numbers(torch.tensor([[0, np.nan], [8, np.nan]]))
    torch.testing.assert_close(numbers(torch.tensor([[-5.0, 3], [1e6, 7]])), torch.tensor([[-1.0, 0], [1, 0]]))


@pytest.mark.parametrize("settings", ENCODERS, ids=lambda settings: settings.kind)
def test_one_pass_encodes_each_beginning_of_a_history_as_if_it_were_alone(settings):
    torch.manual_seed(0)
    encoder, items, gaps = HistoryEncoder(settings, 6), torch.randn(3, 7, 6), torch.rand(3, 7) * 100
    present = torch.arange(7) >= torch.tensor([[0], [3], [7]])
    alone = [encoder(items[:, :stop], present[:, :stop], gaps[:, :stop]) for stop in range(1, 8)]
    torch.testing.assert_close(encoder(items, present, gaps, every=True), torch.stack(alone, dim=1))
    assert torch.equal(encoder(items, present, gaps), encoder(items, present, gaps * 100)) == (settings.kind == "mean")
