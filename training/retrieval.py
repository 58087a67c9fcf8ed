"""Training the first stage."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.clock import BEGINNING
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.models.stages import Retriever
from nextwatch.training import cluster
from nextwatch.training.checkpoints import Checkpoint
from nextwatch.training.cold_start import with_content
from nextwatch.training.dataset import Dataset
from nextwatch.training.fitting import describe_inputs
from nextwatch.training.retrievers.base import RetrievalTask, RetrieverModel, Trained
from nextwatch.training.samples import Samples

_UPLOADED = "published_at"
# Going on to the watches that were held out takes half the passes that tuning did, and at most this many.
FINAL_PASSES = 3


class RetrievalTrainer:
    """`watches` have the retrieval features. `tune` learns from the `earlier` ones, and stops by the `held_out`."""

    def __init__(self, data: Dataset, since: int = BEGINNING) -> None:
        self._data = data
        watches = data.limit(data.watches.between(since, data.periods.end))
        features = data.features(data.retrieval, watches)
        self._inputs = describe_inputs("retrieval", data.definitions, features)
        self.watches = watches | features

    @property
    def earlier(self) -> Samples:
        return self._part(held_out=False)

    @property
    def held_out(self) -> Samples:
        return self._part(held_out=True)

    def tune(self, model: RetrieverModel) -> Trained:
        periods = self._data.periods
        until = periods.validation if self._data.has_impressions else periods.test
        return self._train(model, self.earlier, until, validation=self.held_out)

    def early(self, model: RetrieverModel, tuned: Trained) -> Retriever:
        """From nothing, on what comes before the ranker's period."""
        until = self._data.periods.ranker
        return self._train(model, self.watches.between(BEGINNING, until), until, passes=tuned.passes).retriever

    def finish(self, model: RetrieverModel, tuned: Trained) -> Trained:
        """Go on from the tuned retriever, over every watch."""
        passes = float(np.clip(tuned.passes / 2, 1, FINAL_PASSES))
        return self._train(model, self.watches, self._data.periods.end, passes=passes, start=tuned.checkpoint)

    def resume(self, model: RetrieverModel, start: Checkpoint | None, passes: int, until: int) -> Trained:
        """Over the watches before `until` that came after the checkpoint's."""
        watches = self.watches.between(start.last_watch + 1 if start else BEGINNING, until)
        return self._train(model, watches, until, passes=passes, start=start, by_day=True)

    def _part(self, *, held_out: bool) -> Samples:
        data, periods = self._data, self._data.periods
        if data.has_impressions:
            bounds = (periods.validation, periods.test) if held_out else (BEGINNING, periods.validation)
            return self.watches.between(*bounds)
        watches = self.watches.between(BEGINNING, periods.test)
        return watches[data.last_watches.hold(watches) == held_out]

    def _train(self, model: RetrieverModel, watches: Samples, until: int, **course: Any) -> Trained:
        data, videos = self._data, self._data.videos(until)
        watched, uploaded = data.replay.watched(videos), self._uploaded(videos, until)
        task = RetrievalTask(watches, watches[:0], self._inputs, videos, watched, None, uploaded, data.settings.seed)
        learned = data.watches.between(BEGINNING, until) if course.get("by_day") else watches
        counts = np.bincount(learned.texts("video_id").codes_in(videos), minlength=len(videos))
        content = data.describe(videos, until, counts > 0)
        trained = cluster.train(model, replace(task, content=content, **course), data.store.workspace.sharding)
        return trained._replace(retriever=with_content(trained.retriever, content, counts))

    def _uploaded(self, videos: Vocabulary, at: int) -> NDArray[np.datetime64] | None:
        data = self._data
        if _UPLOADED not in data.definitions.view_of or data.definitions.dtype(_UPLOADED) != "time":
            return None
        times = np.asarray(data.of_videos(data.store.plan(data.definitions, [_UPLOADED]), videos, at)[_UPLOADED])
        return None if np.isnat(times).all() else times
