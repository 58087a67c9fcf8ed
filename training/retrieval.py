"""Training the first stage."""

from nextwatch.store.clock import BEGINNING
from nextwatch.store.models.stages import Retriever
from nextwatch.training.dataset import Dataset
from nextwatch.training.fitting import describe_inputs
from nextwatch.training.retrievers.base import RetrievalTask, RetrieverModel


class RetrievalTrainer:
    def __init__(self, data: Dataset) -> None:
        self._data = data
        watches = data.limit(data.watches)
        features = data.features(data.retrieval, watches)
        self._inputs = describe_inputs("retrieval", data.definitions, features)
        self.watches = watches | features

    def tune(self, model: RetrieverModel) -> tuple[Retriever, int]:
        """Train up to the validation period, and stop by it. Returns how many rounds that took."""
        periods = self._data.periods
        return model.train(self._task(periods.validation, periods.test, None))

    def refit(self, model: RetrieverModel, until: int, rounds: int) -> Retriever:
        return model.train(self._task(until, until, rounds))[0]

    def _task(self, until: int, validation_end: int, rounds: int | None) -> RetrievalTask:
        data = self._data
        training, validation = (
            self.watches.between(BEGINNING, until),
            self.watches.between(until, validation_end),
        )
        return RetrievalTask(training, validation, self._inputs, data.videos(until), data.settings.seed, rounds)
