"""The baseline: the same videos for everyone."""

import numpy as np
from pydantic import Field

from nextwatch.store.features.fit import Embedding
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.models.inputs import Inputs
from nextwatch.store.models.stages import Retriever
from nextwatch.training.retrievers.base import RetrievalTask, RetrieverModel, Trained
from nextwatch.training.samples import Samples


class Popular(RetrieverModel):
    """Watch counts, with recent watches counting for more."""

    name: str = "popular"
    # A watch counts half as much once this share of the log has come after it.
    half_life: float = Field(0.1, gt=0)

    def train(self, task: RetrievalTask) -> Trained:
        return Trained(self.of(task.watches, task.videos))

    def of(self, watches: Samples, videos: Vocabulary) -> Retriever:
        recency = 0.5 ** (np.linspace(1, 0, len(watches)) / self.half_life)
        counts = np.bincount(watches.texts("video_id").codes_in(videos), recency, len(videos))
        biases = Embedding(videos, np.log(counts + 1e-4, dtype=np.float32)[:, None])
        return self._retriever(watches, biases, Inputs(), b"", {})
