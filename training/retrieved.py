"""The second stage on a log with no impressions: it learns from what retrieval finds for each user's last watches."""

import logging
from dataclasses import replace
from datetime import timedelta

import numpy as np

from nextwatch.store import clock
from nextwatch.store.features.columns import REQUEST_TIME
from nextwatch.store.features.definitions import Definitions, StoredView, TransformView
from nextwatch.store.features.plan import Plan
from nextwatch.store.models.blend import CO_WATCHED, HISTORY, Blend
from nextwatch.store.models.inputs import RETRIEVAL_SCORE
from nextwatch.store.models.stages import Ranker, Retriever
from nextwatch.training.blending import blend_weights
from nextwatch.training.candidates import pair_up
from nextwatch.training.co_watching import co_watch_table
from nextwatch.training.dataset import Dataset
from nextwatch.training.ranking import LABEL, PeriodSamples, label_of, with_ranking_features
from nextwatch.training.samples import CLICKED, REQUEST, SECONDS, WEIGHT, Samples

logger = logging.getLogger(__name__)

# Retrieval is replayed exactly, so a large catalogue gets fewer watches.
_MOST_SCORES = 3 * 10**9
_CALIBRATION_ROWS = 15_000
# After a silence this long, an age such as the time since a watch is outside what training saw.
_LONGEST_SILENCE = timedelta(days=30)


def retrieved_samples(data: Dataset, plan: Plan, retriever: Retriever, *, test: bool) -> PeriodSamples:
    """Split by user: a third is held out, and with `test` half of that is the test. `REQUEST` numbers the lists."""
    rows = _labelled(data, plan, retriever, _against_retrieved(data, retriever, data.settings.samples.max_rows))
    rows |= {name: np.full_like(rows.numbers(name)[:1], np.nan, float) for name in _outdated(data, plan)}
    # The user of the first row is never held out.
    users = rows.texts("user_id").codes
    sixths = (users - users[:1]) % 6
    is_held, is_tested = sixths % 3 == 1, test & (sixths == 4)
    return PeriodSamples(rows[~is_held], rows[is_held & ~is_tested], rows[is_tested])


def blended(data: Dataset, alone: Ranker, plan: Plan, samples: PeriodSamples, earlier: Samples) -> Ranker:
    """The ranker, weighed on validation with the retrieval score and with co-watching among the `earlier` watches."""
    ranker, (training, validation, _) = alone, samples
    if data.settings.co_watch and HISTORY in plan.features and HISTORY in earlier.columns:
        ranker = with_co_watch(ranker, earlier)
    blend = Blend(unknown=float(min(rows.numbers(RETRIEVAL_SCORE).min() for rows in samples if len(rows))))
    if len(validation):
        logits = np.log(ranker.expected(validation.columns, len(validation))) - ranker.spec.offset
        terms = blend.terms(logits, validation.columns, ranker.co_watch)
        weights = blend_weights(terms, validation.numbers(REQUEST), validation.numbers(LABEL)).tolist()
        blend = blend.model_copy(update=dict(zip(("retrieval", "co_watch", "ranker"), weights, strict=True)))
    logger.info("Weights: retrieval %.2f, co-watch %.2f, ranker %.2f", blend.retrieval, blend.co_watch, blend.ranker)
    ranker = replace(ranker if blend.co_watch else alone, spec=ranker.spec.model_copy(update={"blend": blend}))
    return _calibrated(ranker, training)


def with_co_watch(ranker: Ranker, watches: Samples) -> Ranker:
    table = co_watch_table(watches, HISTORY)
    return replace(ranker, co_watch=table, vocabularies=ranker.vocabularies | {CO_WATCHED: table.videos})


def recalibrated(data: Dataset, ranker: Ranker, retriever: Retriever) -> Ranker:
    """A blend follows the scale of the retrieval scores, which moves when the retriever is trained on."""
    if ranker.spec.blend is None or data.has_impressions:
        return ranker
    plan = data.store.plan(data.definitions, ranker.spec.inputs.features)
    rows = _labelled(data, plan, retriever, _against_retrieved(data, retriever, _CALIBRATION_ROWS))
    return _calibrated(ranker, rows) if rows.numbers(LABEL).any() else ranker


def _calibrated(ranker: Ranker, rows: Samples) -> Ranker:
    """Its predictions then add up to the labels, where `WEIGHT` is how many rows each stands for."""
    predicted = ranker.expected(rows.columns, len(rows)) @ rows.numbers(WEIGHT)
    offset = ranker.spec.offset + float(np.log(rows.numbers(LABEL).sum(dtype=float) / predicted))
    return replace(ranker, spec=ranker.spec.model_copy(update={"offset": offset}))


def _labelled(data: Dataset, plan: Plan, retriever: Retriever, rows: Samples) -> Samples:
    rows = with_ranking_features(data, plan, retriever, rows) | {LABEL: label_of(data, rows)}
    spent = set(data.retrieval.features) - {*plan.features, *data.context}
    return Samples({name: column for name, column in rows.columns.items() if name not in spent})


def _against_retrieved(data: Dataset, retriever: Retriever, rows_at_most: int) -> Samples:
    """Each held-out watch that retrieval found, and some of the other candidates as negatives.

    A watch that it missed is left out: the ranker would learn from it that a low retrieval score is a good sign.
    """
    settings, watches = data.settings.samples, data.shown.between(clock.BEGINNING, data.periods.test)
    most = min(rows_at_most // (settings.negatives + 1), _MOST_SCORES // len(retriever.videos.vectors))
    watches = watches[data.last_watches.hold(watches)].at_most(most, data.settings.seed)
    watches |= data.features(data.retrieval, watches) | {REQUEST: np.arange(len(watches)) + 1}
    videos, watched = data.replay.retrieve(retriever, watches, settings.candidates)
    rate = min(settings.negatives / watched.shape[1], 1)
    drawn = np.random.default_rng(data.settings.seed).random(watched.shape) < rate
    chosen = (watched | drawn & (videos.codes >= 0)) & watched.any(axis=1, keepdims=True)
    rows, positive = pair_up(watches, videos, chosen), watched[chosen]
    seconds = np.where(positive, rows.numbers(SECONDS), 0)
    return rows | {SECONDS: seconds, CLICKED: positive, WEIGHT: np.where(positive, 1, 1 / rate)}


def _outdated(data: Dataset, plan: Plan) -> list[str]:
    """The numbers that will be nothing like training's when served, because the log ended long ago."""
    silence = timedelta(microseconds=data.periods.end - int(data.watches.times[-1]))
    numbers = (name for name in plan.features if not data.definitions.dtype(name).startswith("text"))
    if outdated := [name for name in numbers if _lifetime(data.definitions, name) < silence]:
        hours = silence / timedelta(hours=1)
        ago = f"{silence.days:,} days" if hours >= 48 else f"{hours:.1f} hours"
        logger.info(
            "The last watch was %s ago, so the ranker ignores features that expire: %s", ago, ", ".join(outdated)
        )
    return outdated


def _lifetime(definitions: Definitions, feature: str) -> timedelta:
    lifetimes = [timedelta.max]
    for name in definitions.needs([feature]):
        view = definitions.view_of[name]
        if isinstance(view, StoredView) and (window := view.features[name].window):
            lifetimes.append(window)
        elif isinstance(view, TransformView) and REQUEST_TIME in view.inputs:
            lifetimes.append(_LONGEST_SILENCE)
    return min(lifetimes)
