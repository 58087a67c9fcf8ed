"""One run's view of the workspace: its samples, periods and fit, and their features from the store."""

import logging
from collections.abc import Sequence
from fnmatch import fnmatch

import numpy as np

from nextwatch.store import clock, duck
from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.features.columns import Columns
from nextwatch.store.features.history import History
from nextwatch.store.features.plan import Plan
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.training.candidates import Replay
from nextwatch.training.fitting import fit_features, frequent_terms
from nextwatch.training.periods import Periods
from nextwatch.training.samples import CLICKED, SECONDS, Samples, SampleSource
from nextwatch.training.settings import TrainSettings

logger = logging.getLogger(__name__)


class Dataset:
    """Everything is read at one position of the log, so imports during a run do not change it."""

    def __init__(self, store: FeatureStore, settings: TrainSettings, until: int) -> None:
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
        self.watches = source.watches(definitions.watch_threshold_seconds)
        if not len(self.watches):
            raise NextwatchError(
                f"The log has no watch of {definitions.watch_threshold_seconds:g} s or more before "
                f"{clock.to_iso(until)}. Import some with `nextwatch import events FILE`; if yours have "
                "another name, add `--map event:watch=NAME`."
            )
        self._videos = source.videos()
        self.replay = Replay(self.watches)

        self.impressions = source.impressions(settings.samples.attribution_seconds)
        self.periods = Periods.of(self.watches.times, settings.split, until, has_impressions=True)
        taken = self.impressions.between(self.periods.ranker, self.periods.validation)
        # Impressions teach a ranker only if some were taken more than others.
        self.has_impressions = any(len(np.unique(taken.numbers(label))) > 1 for label in (SECONDS, CLICKED))
        if not self.has_impressions:
            self.periods = Periods.of(self.watches.times, settings.split, until, has_impressions=False)
        shown = self.impressions if self.has_impressions else self.watches
        self.predicts_seconds = bool((shown.numbers(SECONDS) > 0).any())
        logger.info("Read %s watches and %s impressions", f"{len(self.watches):,}", f"{len(self.impressions):,}")

        window = [self.limit(rows.between(clock.BEGINNING, self.periods.validation)) for rows in (self.watches, shown)]
        self.fit = fit_features(store, definitions, self.position, *window)
        texts = {name: window[1].texts(name) for name, dtype in self.context.items() if dtype == "text"}
        self.usual_context = {
            name: term
            for name, column in texts.items()
            if name in definitions.context and columns.is_missing(column).mean() < 0.5
            for term in frequent_terms([column], 1, 1).terms()
        }

    def limit(self, samples: Samples) -> Samples:
        return samples.at_most(self.settings.samples.max_rows, self.settings.seed)

    def videos(self, before: int) -> Vocabulary:
        return Vocabulary(video for video, since in self._videos if since < before)

    def ranking(self, without: Sequence[str]) -> Plan:
        refs = self.definitions.service("ranking")
        for pattern in without:
            if not any(fnmatch(ref, pattern) for ref in refs):
                raise NextwatchError(f"ranker.without: '{pattern}' matches no view:feature of the service 'ranking'.")
        return self.store.plan(self.definitions, [r for r in refs if not any(fnmatch(r, p) for p in without)])

    def features(self, plan: Plan, samples: Samples) -> Columns:
        rows = {name: samples.columns[name] for name in ("user_id", "video_id", columns.REQUEST_TIME, *self.context)}
        return self.store.join(plan, rows, self.fit, self.position)
