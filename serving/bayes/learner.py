"""Keeping one model's posterior level with the log."""

from time import monotonic
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nextwatch.serving.arrays import Floats
from nextwatch.serving.bayes import regressors, shelf
from nextwatch.serving.bayes.feedback import CONTEXT, Feedback
from nextwatch.serving.bayes.fitting import Evidence, Fitter
from nextwatch.serving.bayes.habits import Habits
from nextwatch.serving.bayes.posterior import PRIOR, Belief, Posterior
from nextwatch.serving.bayes.regressors import LOG_EXPECTED, Hashes, Regressors, find
from nextwatch.serving.bayes.served_lately import ServedLately
from nextwatch.serving.bayes.settings import BayesSettings
from nextwatch.serving.bayes.summary import Summary, movers
from nextwatch.serving.live import LiveModel
from nextwatch.store import clock, duck
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.features.columns import REQUEST_TIME, Columns
from nextwatch.store.features.plan import Plan

# All that one user's watches of one video can count for, in long watches of such a video.
MOST_UNITS = 4

# With no new events it is made again this often, since it forgets.
_IDLE = clock.MINUTE
# A request reaches the feature log within this time. Joins take at most this share of the learner's time.
_LOGGING, _JOINING_SHARE = 10 * clock.SECOND, 0.1
_LATEST_ROWS = 2000
# A younger impression has had time for the short delays only, and would make all seem short.
_SETTLED = 3 * clock.HOUR


class _Scored(NamedTuple):
    """Impressions by key, with what the ranker made of each when it was shown, and the video's length."""

    keys: Hashes
    regressors: Regressors
    lengths: Floats


class Learner:
    """The posterior is a function of the model, the settings, the log and the time.

    All that is kept between updates is work that need not be done again. So a learner can be killed, or run twice.
    """

    def __init__(self, store: FeatureStore, model: str, settings: BayesSettings) -> None:
        self._store, self._settings = store, settings
        self._live = LiveModel(store, store.models.load(model), store.definitions())
        self._manifest = self._live.bundle.manifest
        self._path = shelf.path_of(store.workspace, model, settings)
        self._served = ServedLately(store.workspace, self._live)
        self._habits = self._past_habits()
        self._feedback, self._fitter = self._new_feedback(), Fitter(settings.hidden)
        self._scored: _Scored | None = None
        self._names: dict[int, tuple[str, str]] = {}
        self._next_join, self._updated_at = 0.0, clock.BEGINNING
        # Whether the last update left no impression for later.
        self._is_whole = False

    def update(self, *, thorough: bool) -> None:
        """thorough: Leave no impression for later because its features are dear or may yet be logged."""
        log, now = self._store.workspace.log, clock.now()
        position = log.head()
        commits = log.commits(self._feedback.position) if self._feedback.position else []
        if takings := {commit.origin for commit in commits if not commit.rows}:
            self._feedback, self._fitter, self._is_whole = self._new_feedback(), Fitter(self._settings.hidden), False
            # An import that is undone, unlike an erasure, may have spoiled the features of what stays.
            if takings != {"erasure"}:
                self._scored, self._next_join = None, 0.0
        is_level = self._is_whole and not any(commit.table_name == "events" for commit in commits)
        if is_level and abs(now - self._updated_at) < _IDLE and self._path.exists() and not thorough:
            return

        self._is_whole = False
        shown = self._feedback.read(position, now, in_seconds=self._manifest.predicts_seconds)
        scored = self._score_new(shown, now, thorough)
        version = f"{position}@{now}"
        if scored:
            known = shown.take(shown["key"].to_numpy().searchsorted(scored.keys))
            evidence, open_share = self._evidence(known, scored, now)
            posterior = self._fitter.fit(evidence, version)
            summary = self._summary(posterior, evidence, open_share, now)
        else:
            posterior = PRIOR._replace(version=version)
            summary = Summary(self._manifest.id, version, position, now, 0, 0, 1, 0, [], [])
        shelf.put(self._path, posterior, summary)
        self._updated_at, self._is_whole = now, summary.impressions == len(shown)

    def _new_feedback(self) -> Feedback:
        attribution = self._manifest.settings["samples"]["attribution_seconds"] * clock.SECOND
        return Feedback(self._store.workspace.log, self._settings, self._live.plan.context, attribution)

    def _past_habits(self) -> Habits:
        """From the last days of the log that the model was trained on."""
        position, in_seconds = self._manifest.position, self._manifest.predicts_seconds
        with duck.connect(one_thread=True) as db:
            events = self._store.workspace.log.scan(db, "events", position)
            (end,) = duck.row(db, f"SELECT epoch_us(max(timestamp)) FROM {events} WHERE event = 'impression'")
        shown = self._new_feedback().read(position, end or self._manifest.until, in_seconds=in_seconds)
        taken = shown.filter(shown["amount"].to_numpy() > 0)
        names = [name for name in self._live.plan.features if name == self._settings.duration]
        features = self._join(self._store.plan(self._live.definitions, names), taken, position) if len(taken) else {}
        lengths = self._lengths(features, len(taken))
        return Habits(lengths, taken["amount"].to_numpy().astype(float), _delays(taken), in_seconds=in_seconds)

    def _score_new(self, shown: pa.Table, now: int, thorough: bool) -> _Scored | None:
        """Features come from the feature log where it has them, and else from the offline join."""
        keys, pieces = shown["key"].to_numpy(), []
        is_new = np.ones(len(keys) + 1, bool)
        if self._scored:
            is_new[places := find(keys, self._scored.keys)] = False
            pieces.append(_take(self._scored, places < len(keys)))
        new = shown.filter(is_new[:-1])
        is_left = np.ones(len(new), bool)
        for rows, features in self._served.features(new, now) if len(new) else ():
            pieces.append(self._score(new.take(rows), features))
            is_left[rows] = False
        if not thorough:
            may_be_logged = new["request_id"].is_valid().to_numpy() & (new["began"].to_numpy() > now - _LOGGING)
            is_left &= ~may_be_logged & (monotonic() >= self._next_join)
        if is_left.any():
            began, left = monotonic(), new.filter(is_left)
            pieces.append(self._score(left, self._join(self._live.plan, left, self._feedback.position)))
            self._next_join = began + (monotonic() - began) / _JOINING_SHARE

        self._scored = None
        if pieces := [piece for piece in pieces if len(piece.keys)]:
            every, described, lengths = zip(*pieces, strict=True)
            self._scored = _Scored(np.concatenate(every), Regressors.joined(described), np.concatenate(lengths))
        return self._scored

    def _join(self, plan: Plan, shown: pa.Table, position: int) -> Columns:
        """An impression that lacks some context is taken to have had what a request without it gets."""
        context, usual = {name: shown[CONTEXT + name] for name in self._live.plan.context}, self._manifest.usual_context
        context |= {name: context[name].fill_null(usual[name]) for name in context.keys() & usual.keys()}
        rows: Columns = {
            **self._live.context(context),
            **{name: columns.texts_from_arrow(shown[name]) for name in ("user_id", "video_id")},
            REQUEST_TIME: columns.times(shown["began"].to_numpy()),
        }
        return self._store.join(plan, rows, self._live.bundle.fit, position)

    def _score(self, shown: pa.Table, features: Columns) -> _Scored:
        live, settings, videos = self._live, self._settings, columns.texts_from_arrow(shown["video_id"])
        users = live.bundle.retriever.user_vectors(features, len(shown))
        prediction = live.predict(features, users, videos, hidden=settings.hidden > 0)
        self._names |= regressors.names(features, videos, spreads := settings.spreads(live.plan))
        described = Regressors.of(prediction, features, videos, spreads)
        return _Scored(shown["key"].to_numpy(), described, self._lengths(features, len(shown)))

    def _lengths(self, features: Columns, rows: int) -> Floats:
        return np.broadcast_to(np.asarray(features.get(self._settings.duration, np.nan), float), rows)

    def _evidence(self, shown: pa.Table, scored: _Scored, now: int) -> tuple[Evidence, float]:
        """Also the share of the expected watch time that is still to come."""
        names = "amount", "began", "waited", "is_final", "user", "pair", "position"
        amounts, began, waited, is_final, users, pairs, positions = (shown[name].to_numpy() for name in names)
        weights = shown["counts"].to_numpy() / self._habits.units(scored.lengths)
        counts, pair = amounts * weights, np.unique(pairs, return_inverse=True)[1]
        counts *= MOST_UNITS / np.bincount(pair, counts).clip(MOST_UNITS)[pair]
        settled = (waited > _SETTLED) & (counts > 0) & ~is_final
        habits = self._habits.lately(scored.lengths[settled], counts[settled], _delays(shown)[settled])
        expected = np.exp(scored.regressors.dense[:, LOG_EXPECTED])
        due = expected * np.where(is_final, 1, habits.arrived(scored.lengths, waited, amounts))
        ages = (now - began) / (self._settings.half_life_hours * clock.HOUR)
        evidence = Evidence(
            scored.regressors, counts, due * weights, ages, users, positions, began >= self._manifest.until
        )
        return evidence, float(1 - due.sum() / expected.sum())

    def _summary(self, posterior: Posterior, evidence: Evidence, open_share: float, now: int) -> Summary:
        latest = evidence.regressors.take(evidence.ages.argsort()[:_LATEST_ROWS])
        belief, expected = Belief(posterior, latest), np.exp(latest.dense[:, LOG_EXPECTED])
        return Summary(
            self._manifest.id,
            posterior.version,
            self._feedback.position,
            now,
            len(evidence.ages),
            open_share,
            float(expected @ np.exp(belief.lifts) / expected.sum()),
            float(np.sqrt(belief.variances()).mean()),
            *movers(posterior, latest, self._names),
        )


def _delays(shown: pa.Table) -> Floats:
    return np.nan_to_num(shown["delay"].to_numpy().astype(float))


def _take(scored: _Scored, rows: NDArray[np.bool_]) -> _Scored:
    return _Scored(scored.keys[rows], scored.regressors.take(rows), scored.lengths[rows])
