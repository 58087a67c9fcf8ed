"""torch-rechub's and DeepCTR-Torch's side, in an environment without nextwatch.

Each trains by its own loader and loop, with torch's fused Adam, and stops by the validation AUC. It scores by calling
its network on tensors that are ready, which is faster than its `predict`.
"""

import copy
import gc
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

from benchmarks.harness import timing
from benchmarks.harness.works import Works
from benchmarks.ranking.workload import (
    BATCH,
    CLICKED,
    CROSS_LAYERS,
    EMBEDDING,
    HIDDEN,
    RATE,
    READY,
    Rows,
    Workload,
    take,
)

_MOST_EPOCHS, _PATIENCE = 12, 2
# Enough to show the speed, which does not change as training goes on.
_TIMED_STEPS = 40
_ADAM = {"lr": RATE, "fused": True}


class Peer(ABC):
    network: nn.Module
    optimiser: torch.optim.Optimizer

    def __init__(self, data: Workload) -> None:
        test = data.parts["test"]
        self.data, self.width = data, test[READY].shape[1]
        self.items = {name: test[name].shape[1] for name in data.texts}

    @abstractmethod
    def epoch(self, rows: Rows) -> Callable[[], Any]:
        """One pass over the rows, as the library's guide has it."""

    @abstractmethod
    def tensors(self, rows: Rows) -> Any:
        """What the network takes."""

    def columns(self, rows: Rows) -> Rows:
        count = len(rows[READY])
        texts = {name: np.broadcast_to(rows[name], (count, items)).astype(int) for name, items in self.items.items()}
        return {READY: rows[READY]} | {name: ids if ids.shape[1] > 1 else ids[:, 0] for name, ids in texts.items()}

    @torch.inference_mode()
    def score(self, tensors: Any) -> np.ndarray:
        return self.network(tensors).numpy().ravel()

    def predict(self, rows: Rows) -> np.ndarray:
        self.network.eval()
        pieces = (take(rows, slice(start, start + 4096)) for start in range(0, len(rows[READY]), 4096))
        return np.concatenate([self.score(self.tensors(piece)) for piece in pieces])

    def train(self) -> float:
        """Returns the rows a second of its fastest pass, validation apart."""
        training, validation = self.data.parts["training"], self.data.parts.get("validation")
        rows = training if validation else take(training, slice(_TIMED_STEPS * BATCH))
        epoch, seconds, aucs = self.epoch(rows), [], []
        if not validation:
            self.epoch(take(rows, slice(2 * BATCH)))()
            return len(rows[READY]) / timing.once(epoch)[1]["seconds"]
        while len(aucs) < _MOST_EPOCHS and (not aucs or len(aucs) - np.argmax(aucs) <= _PATIENCE):
            seconds.append(timing.once(epoch)[1]["seconds"])
            aucs.append(roc_auc_score(validation[CLICKED], self.predict(validation)))
            if aucs[-1] == max(aucs):
                best = copy.deepcopy(self.network.state_dict())
        self.network.load_state_dict(best)
        return len(rows[READY]) / min(seconds)

    def bare_speed(self) -> float:
        """Rows a second with none of the library's loader or loop: its network, on batches made beforehand."""
        pieces = (take(self.data.parts["training"], slice(n * BATCH, (n + 1) * BATCH)) for n in range(_TIMED_STEPS))
        batches = [(self.tensors(rows), torch.from_numpy(rows[CLICKED]).float()) for rows in pieces]
        self.network.train()
        start = time.perf_counter()
        for tensors, clicked in batches:
            self.optimiser.zero_grad()
            nn.functional.binary_cross_entropy(self.network(tensors).ravel(), clicked).backward()
            self.optimiser.step()
        return _TIMED_STEPS * BATCH / (time.perf_counter() - start)


class Rechub(Peer):
    def __init__(self, data: Workload, name: str, seed: int) -> None:
        from torch_rechub.basic.features import DenseFeature, SequenceFeature, SparseFeature
        from torch_rechub.models.ranking import DCN, DeepFM
        from torch_rechub.trainers import CTRTrainer

        super().__init__(data)
        torch.manual_seed(seed)
        texts, owners = [], {}
        for text, vocabulary in data.texts.items():
            owner = owners.setdefault(vocabulary, text)
            kind = SequenceFeature if self.items[text] > 1 else SparseFeature
            shared = None if owner == text else owner
            texts.append(kind(text, data.sizes[vocabulary], EMBEDDING, shared_with=shared, padding_idx=0))
        every, layers = [*texts, DenseFeature(READY, self.width)], {"dims": list(HIDDEN)}
        if name == "deepfm":
            self.network = DeepFM(every, texts, layers)
        elif name == "dcn":
            self.network = DCN(every, CROSS_LAYERS, layers)
        else:
            self.network = _RechubFM(texts, self.width, layers if name == "nfm" else None)
        self.trainer = CTRTrainer(self.network, optimizer_params=_ADAM | {"weight_decay": 1e-5})
        self.optimiser = self.trainer.optimizer

    def epoch(self, rows: Rows) -> Callable[[], Any]:
        from torch_rechub.utils.data import TorchDataset

        loader = torch.utils.data.DataLoader(TorchDataset(self.columns(rows), rows[CLICKED]), BATCH, shuffle=True)
        return lambda: self.trainer.train_one_epoch(loader)

    def tensors(self, rows: Rows) -> Any:
        return {name: torch.from_numpy(column) for name, column in self.columns(rows).items()}


class _RechubFM(nn.Module):
    """torch-rechub has neither FM nor NFM, so they are put together from the layers of its DeepFM."""

    def __init__(self, texts: list[Any], width: int, deep: dict[str, Any] | None) -> None:
        from torch_rechub.basic.layers import FM, LR, MLP, EmbeddingLayer

        super().__init__()
        self.texts, self.embedding, self.pairs = texts, EmbeddingLayer(texts), FM(reduce_sum=not deep)
        self.linear = LR(len(texts) * EMBEDDING + width)
        self.deep = MLP(EMBEDDING + width, **deep) if deep else None

    def forward(self, x: dict[str, torch.Tensor]) -> torch.Tensor:
        vectors = self.embedding(x, self.texts)
        crossed = self.pairs(vectors)
        if self.deep:
            crossed = self.deep(torch.cat([crossed, x[READY]], dim=1))
        return torch.sigmoid(self.linear(torch.cat([vectors.flatten(1), x[READY]], dim=1)) + crossed).squeeze(1)


class DeepCTR(Peer):
    def __init__(self, data: Workload, name: str, seed: int) -> None:
        # That module has one function, which the package calls as it is imported, to ask PyPI for a newer version.
        sys.modules["deepctr_torch.utils"] = SimpleNamespace(check_version=lambda version: None)
        from deepctr_torch.inputs import DenseFeat, SparseFeat, VarLenSparseFeat
        from deepctr_torch.models import DCN, NFM, DeepFM

        super().__init__(data)
        every = [DenseFeat(READY, self.width)]
        for text, vocabulary in data.texts.items():
            single = SparseFeat(text, data.sizes[vocabulary], EMBEDDING, embedding_name=vocabulary)
            every.append(VarLenSparseFeat(single, self.items[text]) if self.items[text] > 1 else single)
        # Its default penalties are too small to change the fit, and would read every table at every step.
        options = {"l2_reg_linear": 0, "l2_reg_embedding": 0, "seed": seed}
        options["dnn_hidden_units"] = () if name == "fm" else HIDDEN
        if name == "dcn":
            # Its DCN does not pass `l2_reg_linear` on.
            self.network = DCN(every, every, CROSS_LAYERS, l2_reg_cross=0, **options)
            self.network.regularization_weight.clear()
        else:
            self.network = (NFM if name == "nfm" else DeepFM)(every, every, **options)
        self.optimiser = torch.optim.Adam(self.network.parameters(), **_ADAM)
        self.network.compile(self.optimiser, "binary_crossentropy")

    def epoch(self, rows: Rows) -> Callable[[], Any]:
        columns = {name: column.astype(np.float32) for name, column in self.columns(rows).items()}
        return lambda: self.network.fit(columns, rows[CLICKED].astype(np.float32), BATCH, verbose=0)

    def tensors(self, rows: Rows) -> Any:
        columns = self.columns(rows)
        return torch.from_numpy(np.column_stack([columns[name] for name in self.network.feature_index])).float()


class Peers(Works):
    def __init__(self, folder: str, seed: str, *models: str) -> None:
        self.data, self.seed, self.models = Workload.load(Path(folder), READY), int(seed), models

    def rechub(self) -> timing.Figures:
        return self._measure(Rechub)

    def deepctr(self) -> timing.Figures:
        return self._measure(DeepCTR)

    def _measure(self, library: Callable[..., Peer]) -> timing.Figures:
        figures = {}
        for name in self.models:
            peer = library(self.data, name, self.seed)
            figures[f"{name} speed"] = peer.train()
            np.save(f"{name}.npy", peer.predict(self.data.parts["test"]))
            figures[f"{name} latency"] = self.data.latency(peer.tensors, peer.score)
            figures[f"{name} bare"] = peer.bare_speed()
            del peer
            gc.unfreeze()
        return figures | {"peak": timing.peak_bytes()}


if __name__ == "__main__":
    Peers.main()
