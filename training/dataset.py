"""One run's view of the workspace: its samples, periods and fit, and their features from the store."""

import logging
from collections.abc import Sequence
from fnmatch import fnmatch
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nextwatch.store import clock, duck
from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.features.aggregations import Vector
from nextwatch.store.features.columns import Columns
from nextwatch.store.features.definitions import Definitions
from nextwatch.store.features.fit import Fit
from nextwatch.store.features.history import History, column_dtype
from nextwatch.store.features.plan import Plan
from nextwatch.store.features.vocabulary import Texts, Vocabulary
from nextwatch.training.candidates import Replay
from nextwatch.training.content import SERVICE, Described, check_content, unfilled_vectors
from nextwatch.training.exposure import choose_exposure
from nextwatch.training.fitting import fit_features, frequent_terms
from nextwatch.training.periods import LastWatches
from nextwatch.training.samples import NO_WATCHES, Samples, SampleSource
from nextwatch.training.settings import TrainSettings

logger = logging.getLogger(__name__)


class Dataset:
    """Everything is read at one position of the log, so imports during a run do not change it."""

    def __init__(self, store: FeatureStore, settings: TrainSettings, until: int, fit: Fit | None = None) -> None:
        self.store = store
        self.settings = settings
        self.position = store.workspace.log.head()
        self.definitions = definitions = store.definitions()
        self.retrieval = store.plan(definitions, definitions.service("retrieval"))
        if "video_id" in self.retrieval.keys:
            raise NextwatchError(
                "The service 'retrieval' lists a feature of the video or its channel. It describes the user "
                "and the request, before any video is chosen. Move that feature to 'ranking'."
            )

        self.context = definitions.request_columns
        past = History(duck.connect(), store.workspace.log, self.position)
        source = SampleSource(past, until, self.context)
        self.watches = source.watches(definitions.watch_threshold_seconds, definitions.watch_event)
        if not len(self.watches):
            raise NextwatchError(
                f"The log has no watch of {definitions.watch_threshold_seconds:g} s or more before "
                f"{clock.to_iso(until)}. {NO_WATCHES}"
            )
        self._videos = source.videos()
        self.replay = Replay(self.watches)

        impressions = source.impressions(settings.samples.attribution_seconds)
        logger.info("Read %s watches and %s impressions", f"{len(self.watches):,}", f"{len(impressions):,}")
        exposure = choose_exposure(self.watches, impressions, settings.split, until)
        self.shown, self.periods, self.has_impressions, self.predicts_seconds = exposure
        self._unfilled = unfilled_vectors(past, definitions)
        self.content = self._plan(definitions.services.get(SERVICE, ()))
        check_content(self.content)
        _warn_of_absent_columns(past, definitions)

        window = [
            self.limit(rows.between(clock.BEGINNING, self.periods.validation)) for rows in (self.watches, self.shown)
        ]
        self.fit = fit or fit_features(store, definitions, self.position, *window)
        texts = {name: window[1].texts(name) for name, dtype in self.context.items() if dtype == "text"}
        self.usual_context = {
            name: term
            for name, column in texts.items()
            if name in definitions.context and columns.is_missing(column).mean() < 0.5
            for term in frequent_terms([column], 1, 1).terms()
        }

    @cached_property
    def last_watches(self) -> LastWatches:
        return LastWatches(self.watches.between(clock.BEGINNING, self.periods.test), self.settings.split.last_watches)

    def limit(self, samples: Samples) -> Samples:
        return samples.at_most(self.settings.samples.max_rows, self.settings.seed)

    def videos(self, before: int) -> Vocabulary:
        return Vocabulary(video for video, since in self._videos if since < before)

    def ranking(self, without: Sequence[str]) -> Plan:
        refs = self.definitions.service("ranking")
        for pattern in without:
            if not any(fnmatch(ref, pattern) for ref in refs):
                raise NextwatchError(f"ranker.without: '{pattern}' matches no view:feature of the service 'ranking'.")
        return self._plan([ref for ref in refs if not any(fnmatch(ref, pattern) for pattern in without)])

    def _plan(self, refs: Sequence[str]) -> Plan:
        resolve = self.definitions.resolve
        return self.store.plan(self.definitions, [ref for ref in refs if resolve(ref) not in self._unfilled])

    def describe(self, videos: Vocabulary, at: int, watched: NDArray[np.bool_]) -> Described | None:
        """The service `content` for each of the videos as it was at that time, to learn from the `watched` ones."""
        return Described.of(self.definitions, self.of_videos(self.content, videos, at), watched)

    def of_videos(self, plan: Plan, videos: Vocabulary, at: int) -> Columns:
        every = Texts(np.arange(len(videos), dtype=np.int32), videos)
        rows: Columns = {"video_id": every, columns.REQUEST_TIME: columns.times(at)}
        return self.store.join(plan, rows, self.fit, self.position)

    def features(self, plan: Plan, samples: Samples) -> Columns:
        rows = {name: samples.columns[name] for name in ("user_id", "video_id", columns.REQUEST_TIME, *self.context)}
        joined = self.store.join(plan, rows, self.fit, self.position)
        # Lists of numbers take most of a run's memory, and a model reads them as float32 anyway.
        wide = (name for name, column in joined.items() if columns.dtype_of(column) == "float64[]")
        return joined | {name: np.asarray(joined[name], np.float32) for name in wide}


def _warn_of_absent_columns(past: History, definitions: Definitions) -> None:
    for view in definitions.stored:
        present = past.db.sql(f"FROM {past.scan(view.table)}").columns
        optional = [feature.column for feature in view.features.values() if isinstance(feature, Vector)]
        for column in dict.fromkeys(view.columns):
            if column not in present and column not in optional and column_dtype(view.table, column) is None:
                logger.warning("The view %s reads the column %s, which no imported row has.", view.name, column)
