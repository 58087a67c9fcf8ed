"""Each interaction against its formula, written out plainly."""

from itertools import combinations

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from nextwatch.store.errors import NextwatchError
from nextwatch.store.models import runtimes
from nextwatch.training import networks
from nextwatch.training.rankers import RANKERS
from nextwatch.training.rankers.crosses import CompressedCrosses, FullCrosses, RankOneCrosses


def shaken(module):
    torch.manual_seed(0)
    for weight in module.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    if fields := getattr(getattr(module, "architecture", None), "fields", None):
        for table in fields.modules():
            if isinstance(table, torch.nn.Embedding):
                table.weight.data[0] = 0
    return module.requires_grad_(False)


class Row:
    """One impression through a network with random weights, and its fields looked up by hand."""

    def __init__(self, world, name, **settings):
        task = world().task(200)
        self.network = shaken(RANKERS[name](name=name, objective="click", **settings).network(task))
        self.own, self.batch = self.network.architecture, task.training[:1].batch
        self.batch["watched_ids"] = np.array([[0, 3, 3, 7]], np.int32)
        self.numbers = self.own.fields.numbers(torch.from_numpy(self.batch["numbers"]))[0]
        tables, self.fields = self.own.fields.tables(), []
        for place, (text, vocabulary) in enumerate(task.inputs.texts.items()):
            vector = torch.stack([tables[vocabulary][item] for item in self.batch[text][0] if item]).mean(dim=0)
            self.fields.append(self.own.fields.maps[place].weight @ vector if name == "xnfm" else vector)

    @property
    def vectors(self):
        return [field[: self.own.embedding] for field in self.fields]

    @property
    def linear(self):
        return sum(field[self.own.embedding :] for field in self.fields) + self.numbers @ self.own.slopes

    @property
    def pairs(self):
        every = [*self.vectors, *(x * v for x, v in zip(self.numbers, self.own.pairs.vectors, strict=True))]
        return sum(a * b for a, b in combinations(every, 2))

    def gives(self, *parts):
        tensors = networks.tensors(self.batch)
        served = runtimes.load("onnx", networks.export(self.network, tensors))(self.batch)[1]
        for hidden in (self.network(tensors)[1], torch.from_numpy(served)):
            assert_close(hidden[0], torch.cat(parts), atol=1e-4, rtol=1e-4)


def test_youtube_is_layers_over_all_the_fields(world):
    row = Row(world, "youtube")
    row.gives(row.own.deep(torch.cat([row.numbers, *row.fields])))


def test_fm_adds_the_inner_product_of_every_pair_to_the_linear_part(world):
    row = Row(world, "fm")
    row.gives(row.linear + row.pairs.sum())


def test_deepfm_has_layers_beside_that(world):
    row = Row(world, "deepfm")
    row.gives(row.linear + row.pairs.sum(), row.own.deep(torch.cat([row.numbers, *row.vectors])))


@pytest.mark.parametrize("name", ["nfm", "xnfm", "xnfm_sparse"])
def test_an_nfm_passes_the_unsummed_products_through_its_layers(world, name):
    row = Row(world, name)
    row.gives(row.linear, row.own.deep(row.pairs))


@pytest.mark.parametrize("name", ["lr", "wide_deep"])
def test_a_named_cross_adds_a_weight_for_each_pair_of_values(world, name):
    plain = Row(world, name, crosses=[])
    plain.gives(plain.linear, *[plain.own.deep(torch.cat([plain.numbers, *plain.vectors]))] if name != "lr" else [])

    def interaction(row):
        pairs = np.array([[2, 2], [2, 3], [3, 2], [3, 3]], np.int32)
        batch = {key: np.repeat(array, 4, axis=0) for key, array in row.batch.items()}
        linear = row.network(networks.tensors(batch | {"surface": pairs[:, :1], "video_id": pairs[:, 1:]}))[1][:, 0]
        return abs(float(linear @ torch.tensor([1.0, -1, -1, 1])))

    assert interaction(plain) < 1e-5 < 0.01 < interaction(Row(world, name, crosses=[["surface", "video_id"]]))


def test_a_cross_of_an_unknown_feature_is_refused(world):
    with pytest.raises(NextwatchError, match=r"no 'colour'.*surface"):
        Row(world, "lr", crosses=[["colour", "surface"]])


@pytest.mark.parametrize("layers", [1, 3])
def test_rank_one_crosses(layers):
    crosses, first = shaken(RankOneCrosses(5, layers)), torch.randn(5)
    x = first
    for w, b in zip(crosses.weights, crosses.biases, strict=True):
        x = torch.outer(first, x) @ w + b + x
    assert_close(crosses(first[None])[0], x)


def test_full_crosses():
    crosses, first = shaken(FullCrosses(5, 2)), torch.randn(5)
    x = first
    for layer in crosses.layers:
        x = torch.stack([first[i] * (layer.weight[i] @ x + layer.bias[i]) + x[i] for i in range(5)])
    assert_close(crosses(first[None])[0], x)


def test_compressed_crosses():
    crosses, fields = shaken(CompressedCrosses(3, (4, 2))), torch.randn(3, 5)
    maps, sums = list(fields), []
    for layer in crosses.layers:
        products = [earlier * field for earlier in maps for field in fields]
        maps = [sum(w * product for w, product in zip(own, products, strict=True)) for own in layer.weight]
        sums += [own.sum() for own in maps]
    assert_close(crosses(fields[:, None])[0], torch.stack(sums))
