"""Training the second stage, on a period that the retriever behind its samples has not seen."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features.columns import Column, Columns
from nextwatch.store.features.plan import Plan
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.models.inputs import CANDIDATE, RETRIEVAL_SCORE
from nextwatch.store.models.stages import Ranker, Retriever
from nextwatch.training.dataset import Dataset
from nextwatch.training.fitting import describe_inputs, fit_vocabularies
from nextwatch.training.rankers import Fitted, fit_ranker
from nextwatch.training.rankers.base import Labelled, RankerModel, RankingTask
from nextwatch.training.samples import CLICKED, OUTCOMES, POSITION, REQUEST, SECONDS, WEIGHT, Samples, spill
from nextwatch.training.samples.negatives import down_sampled
from nextwatch.training.segments import with_segments

LABEL = "_label"

_LEAST_OCCURRENCES, _MOST_TERMS = 20, 200_000
_HELD_OUT_ROWS = 300_000
# Odd, and large enough that a time and a user make one number.
_SPREAD = 2**31 - 1


class PeriodSamples(NamedTuple):
    training: Samples
    validation: Samples
    test: Samples


def period_samples(data: Dataset, plan: Plan, early: Retriever, tuned: Retriever) -> PeriodSamples:
    """`early` has seen nothing of the ranker's period, and `tuned` nothing of the two after it."""
    periods = data.periods
    return PeriodSamples(
        ranking_samples(data, plan, early, periods.ranker, periods.validation, held_out=False),
        ranking_samples(data, plan, tuned, periods.validation, periods.test, held_out=True),
        ranking_samples(data, plan, tuned, periods.test, periods.end, held_out=True),
    )


def ranking_samples(
    data: Dataset, plan: Plan, retriever: Retriever, start: int, stop: int, *, held_out: bool
) -> Samples:
    """A period's impressions with their `LABEL`, `WEIGHT` and features. Past one piece, the features are on disk."""
    rows, seed = data.shown.between(start, stop), data.settings.seed
    if held_out:
        rows = _whole_pages(rows, _HELD_OUT_ROWS, seed) | {WEIGHT: np.ones(1, np.float32)}
    else:
        rows = down_sampled(rows, data.settings.samples, seed)
    stages = filter(None, [retriever, retriever.content])
    needed = [*plan.features, *(name for stage in stages for name in stage.spec.inputs.features)]

    def finished(piece: Samples) -> Columns:
        piece = with_ranking_features(data, plan, retriever, piece)
        return {name: _narrowed(piece.columns[name]) for name in (*plan.features, RETRIEVAL_SCORE)}

    pieces = map(finished, data.with_features(data.store.plan(data.definitions, needed), rows))
    return rows | spill.joined(pieces, len(rows), data.store.workspace.data) | {LABEL: label_of(data, rows)}


def ranking_task(
    data: Dataset, plan: Plan, training: Samples, validation: Samples, like: Ranker | None = None
) -> RankingTask:
    """The samples, encoded. They may have more features than `plan`.

    like: An earlier ranker, whose inputs are kept, and whose terms are kept beside the new ones.
    """
    features = {name: training.columns[name] for name in (*plan.features, CANDIDATE, RETRIEVAL_SCORE)}
    inputs = like.spec.inputs if like else describe_inputs("ranking", data.definitions, features)
    vocabularies = fit_vocabularies(inputs, training, _LEAST_OCCURRENCES, _MOST_TERMS)
    if like:
        for name, frequent in vocabularies.items():
            earlier = like.vocabularies[name].terms()
            kept = set(list(dict.fromkeys(frequent.terms() + earlier))[:_MOST_TERMS])
            # The earlier terms keep their numbers, by which the weights of named crosses are found.
            vocabularies[name] = Vocabulary(
                [term for term in dict.fromkeys(earlier + frequent.terms()) if term in kept]
            )

    def encoded(rows: Samples) -> Labelled:
        pieces = (rows[piece] for piece in spill.pieces(len(rows), data.settings.samples.piece_rows))
        batches = (inputs.encode(piece.columns, len(piece), vocabularies) for piece in pieces)
        return Labelled(
            spill.joined(batches, len(rows), data.store.workspace.data),
            rows.numbers(LABEL),
            rows.numbers(CLICKED).astype(bool),
            # Retrieved candidates are weighed only when the ranker is calibrated.
            np.array(rows.numbers(WEIGHT), np.float32) if data.has_impressions else np.ones(len(rows), np.float32),
            rows.numbers(POSITION) if data.has_impressions else np.full(len(rows), np.nan, np.float32),
            {event: rows.numbers(name) for event, name in OUTCOMES.items() if name in rows.columns},
        )

    learned, held_out = encoded(training), encoded(validation)
    return RankingTask(
        learned,
        held_out,
        inputs,
        vocabularies,
        data.settings.seed,
        data.predicts_seconds,
        sharding=data.store.workspace.sharding,
    )


def fit_stage(data: Dataset, model: RankerModel, task: RankingTask) -> Fitted:
    """The shared ranker, with those of any segments."""
    shared = fit_ranker(model, task)
    return with_segments(data, model, task, shared) if data.segment_feature else shared


def with_ranking_features(data: Dataset, plan: Plan, retriever: Retriever, rows: Samples) -> Samples:
    """`rows` have their retrieval features already."""
    needed = [*plan.features, *(retriever.content.spec.inputs.features if retriever.content else ())]
    rows |= data.features(data.store.plan(data.definitions, [n for n in needed if n not in rows.columns]), rows)
    users = retriever.user_vectors(rows.columns, len(rows))
    return rows | {RETRIEVAL_SCORE: retriever.scores(users, rows.texts(CANDIDATE), rows.columns)}


def label_of(data: Dataset, rows: Samples) -> NDArray[np.float32]:
    return rows.numbers(SECONDS if data.predicts_seconds else CLICKED).astype(np.float32)


def _narrowed(column: Column) -> Column:
    """As a model reads it, in half the space."""
    with np.errstate(over="ignore"):
        return column.astype(np.float32) if isinstance(column, np.ndarray) and column.dtype == float else column


def _whole_pages(rows: Samples, about: int, seed: int) -> Samples:
    """A random sample that has all of a page or none of it, whatever its labels."""
    if len(rows) <= about:
        return rows
    requests = rows.numbers(REQUEST)
    keys = np.where(requests, requests, rows.times * _SPREAD + rows.texts("user_id").codes)
    pages = np.unique(keys, return_inverse=True)[1]
    return rows[(np.random.default_rng(seed).random(len(rows)) < about / len(rows))[pages]]
