"""xNFM_Sparse: an NFM that pools each feature as it looks it up, so that no tensor holds every field's vector."""

import torch
from torch import Tensor

from nextwatch.store.models.inputs import NUMBERS
from nextwatch.training.layers import Tensors
from nextwatch.training.rankers.fields import Shape
from nextwatch.training.rankers.neural import Architecture
from nextwatch.training.rankers.nfm import NeuralFM, NFMRanker


class XNFMSparseRanker(NFMRanker):
    def build(self, shape: Shape) -> Architecture:
        return _Fused(self, shape)


class _Fused(NeuralFM):
    """When served, a feature that is the same for all candidates, such as any of the user's, is squared once."""

    def pooled(self, prepared: Tensors) -> tuple[Tensor, Tensor]:
        if not torch.onnx.is_in_onnx_export():
            return super().pooled(prepared)
        vectors = (self.fields.pooled(name, prepared) for name in self.fields.names)
        totals = next(vectors)
        squares = totals * totals
        for vector in vectors:
            totals, squares = totals + vector, squares + vector * vector
        totals, linear = totals.split([self.embedding, self.terms], dim=1)
        numbers = prepared[NUMBERS]
        return linear + numbers @ self.slopes, self.pairs.from_sums(numbers, totals, squares[:, : self.embedding])
