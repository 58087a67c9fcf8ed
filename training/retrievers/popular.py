"""The baseline: the same videos for everyone."""

import numpy as np
from pydantic import Field

from nextwatch.store.models.inputs import Inputs
from nextwatch.store.models.stages import Retriever
from nextwatch.training.retrievers.base import RetrievalTask, RetrieverModel


class Popular(RetrieverModel):
    """Watch counts, with recent watches counting for more."""

    # A watch counts half as much once this share of the log has come after it.
    half_life: float = Field(0.1, gt=0)

    def train(self, task: RetrievalTask) -> tuple[Retriever, int]:
        recency = 0.5 ** (np.linspace(1, 0, len(task.labels)) / self.half_life)
        counts = np.bincount(task.labels, recency, len(task.videos))
        return self._retriever(task, np.log(counts + 1e-4)[:, None], Inputs(), b"", {}), 0
