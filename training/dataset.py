"""One run's view of the workspace: its samples, periods and fit, and their features from the store."""

import logging
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nextwatch.store import clock, duck, runs, served
from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.features.aggregations import Vector
from nextwatch.store.features.columns import Columns, DType
from nextwatch.store.features.definitions import Definitions
from nextwatch.store.features.fit import Fit
from nextwatch.store.features.history import History, column_dtype
from nextwatch.store.features.plan import Plan
from nextwatch.store.features.vocabulary import Texts, Vocabulary
from nextwatch.store.workspace import Workspace
from nextwatch.training import as_served
from nextwatch.training.candidates import Replay
from nextwatch.training.content import SERVICE, Described, check_content, unfilled_vectors
from nextwatch.training.exposure import Exposure, choose_exposure
from nextwatch.training.fitting import fit_features, frequent_terms
from nextwatch.training.periods import LastWatches
from nextwatch.training.samples import CLICKED, NO_WATCHES, Samples, SampleSource, spill
from nextwatch.training.settings import SampleSettings, TrainSettings

logger = logging.getLogger(__name__)


class Dataset:
    """Everything is read at one position of the log, so imports during a run do not change it."""

    def __init__(self, store: FeatureStore, settings: TrainSettings, until: int, fit: Fit | None = None) -> None:
        self.store = store
        self.settings, self.until = settings, until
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
        rules = settings.samples
        source = open_source(store.workspace, past, until, self.context, rules)
        self.watches = source.watches(definitions.watch_threshold_seconds, definitions.watch_event)
        if not len(self.watches):
            raise NextwatchError(
                f"The log has no watch of {definitions.watch_threshold_seconds:g} s or more before "
                f"{clock.to_iso(source.before)}. {NO_WATCHES}"
            )
        self._videos = source.videos()
        self.replay = Replay(self.watches)

        impressions = source.labelled(rules, settings.seed)
        logger.info("Read %s watches and %s impressions", f"{len(self.watches):,}", f"{len(impressions):,}")
        exposure = choose_exposure(self.watches, impressions, settings, source.before)
        self.shown, self.periods, self.has_impressions, self.predicts_seconds = exposure
        _refuse_unmet_rules(settings, exposure)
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
        """With the feature that segments go by, whether or not the service lists it."""
        refs = self.definitions.service("ranking")
        for pattern in without:
            if not any(fnmatch(ref, pattern) for ref in refs):
                raise NextwatchError(f"ranker.without: '{pattern}' matches no view:feature of the service 'ranking'.")
        kept = [ref for ref in refs if not any(fnmatch(ref, pattern) for pattern in without)]
        return self._plan([*kept, *filter(None, [self.segment_feature])])

    @property
    def segment_feature(self) -> str | None:
        if not (by := self.settings.segments.by):
            return None
        name = by.rpartition(":")[2]
        if name not in self.definitions.view_of or self.definitions.dtype(name) not in ("text", "bool", "int64"):
            raise NextwatchError(
                f"segments.by: feature_repo/ declares no text, true-or-false or integer feature '{by}'. "
                "Declare it there, or name another, such as region."
            )
        return name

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
        joined = as_served.join(self.store, plan, samples, self.fit, self.position)
        # Lists of numbers take most of a run's memory, and a model reads them as float32 anyway.
        wide = (name for name, column in joined.items() if columns.dtype_of(column) == "float64[]")
        return joined | {name: np.asarray(joined[name], np.float32) for name in wide}

    def with_features(self, plan: Plan, samples: Samples) -> Iterator[Samples]:
        """The samples with their features, in order, a piece at a time."""
        most = self.settings.samples.piece_rows
        # Each join reads the whole log, so the rows that need all their features from it share one.
        if (count := as_served.unlogged(self.store, samples)) > most:
            keys = as_served.keys_of(plan, samples[:count])
            for place, features in self.store.join_blocks(plan, keys, self.fit, self.position):
                block = samples[:count][place] | features
                yield from (block[piece] for piece in spill.pieces(len(block), most))
                del block, features
            if not len(samples := samples[count:]):
                return
        for piece in spill.pieces(len(samples), most):
            yield samples[piece] | self.features(plan, samples[piece])


def open_source(
    workspace: Workspace, past: History, until: int, context: dict[str, DType], rules: SampleSettings
) -> SampleSource:
    """With what was lately served, and without the days that `daily` has set aside."""
    before = min(clock.to_micros(rules.before), until) if rules.before else until
    since = max(before - rules.served_days * clock.DAY, 0)
    logged = served.scan(past.db, workspace, since, before, list(context)) if rules.served_days else None
    return SampleSource(past, until, context, logged, [*rules.skip_days, *runs.set_aside(workspace)], before)


def _refuse_unmet_rules(settings: TrainSettings, exposure: Exposure) -> None:
    """A rule that was asked for must not give way to another kind of training unnoticed."""
    rules = settings.samples
    if settings.segments.by and not exposure.has_impressions:
        raise NextwatchError("Segment models learn from impressions, and this log has too few. Leave out segments.by.")
    if rules.source == "own" and not exposure.has_impressions:
        raise NextwatchError(
            f"Too few impressions with outcomes are your own: their source or policy must be {' or '.join(rules.own)}, "
            "or their request_id one that this workspace served. Set samples.own, or use samples.source=all."
        )
    if rules.keep_negatives < 1 and not exposure.has_impressions:
        raise NextwatchError(
            "samples.keep_negatives thins out impressions, and this log has too few. Leave it out: samples.negatives "
            "says how many retrieved videos stand against each watch."
        )
    if rules.negative_rule != "auto" and (not exposure.has_impressions or exposure.rows.numbers(CLICKED).all()):
        raise NextwatchError(
            f"samples.negative_rule={rules.negative_rule} leaves too few negatives in this log. It needs impressions "
            "or served rows, and pages need a request_id and positions. Use samples.negative_rule=auto."
        )


def _warn_of_absent_columns(past: History, definitions: Definitions) -> None:
    for view in definitions.stored:
        present = past.db.sql(f"FROM {past.scan(view.table)}").columns
        optional = [feature.column for feature in view.features.values() if isinstance(feature, Vector)]
        for column in dict.fromkeys(view.columns):
            if column not in present and column not in optional and column_dtype(view.table, column) is None:
                logger.warning("The view %s reads the column %s, which no imported row has.", view.name, column)
