"""Training the second stage, on a period that the retriever behind its samples has not seen."""

from dataclasses import replace
from itertools import chain

import numpy as np

from nextwatch.store.features.columns import REQUEST_TIME
from nextwatch.store.features.folds import run_starts
from nextwatch.store.features.plan import Plan
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.models.inputs import CANDIDATE, RETRIEVAL_SCORE
from nextwatch.store.models.stages import Ranker, Retriever
from nextwatch.training.dataset import Dataset
from nextwatch.training.fitting import describe_inputs, fit_vocabularies
from nextwatch.training.rankers import fit_ranker
from nextwatch.training.rankers.base import Labelled, RankerModel, RankingTask
from nextwatch.training.samples import CLICKED, SECONDS, WEIGHT, Samples

LABEL = "_label"

_LEAST_OCCURRENCES, _MOST_TERMS = 20, 200_000
_HELD_OUT_ROWS = 200_000


def train_ranker(data: Dataset, model: RankerModel, plan: Plan, training: Samples, validation: Samples) -> Ranker:
    features = {name: training.columns[name] for name in (*plan.features, CANDIDATE, RETRIEVAL_SCORE)}
    inputs = describe_inputs("ranking", data.definitions, features)
    vocabularies = fit_vocabularies(inputs, training, _LEAST_OCCURRENCES, _MOST_TERMS)
    learned, held_out = (
        Labelled(
            inputs.encode(rows.columns, len(rows), vocabularies),
            rows.numbers(LABEL),
            rows.numbers(CLICKED).astype(bool),
            np.ones(len(rows), np.float32),
            np.full(len(rows), np.nan, np.float32),
            {},
        )
        for rows in (training, validation)
    )
    task = RankingTask(learned, held_out, inputs, vocabularies, data.settings.seed, data.predicts_seconds)
    return fit_ranker(model, task).ranker


def calibrated(ranker: Ranker, rows: Samples) -> Ranker:
    """Its predictions then add up to the labels, where `WEIGHT` is how many rows each stands for."""
    predicted = ranker.expected(rows.columns, len(rows)) @ rows.numbers(WEIGHT)
    offset = ranker.spec.offset + float(np.log(rows.numbers(LABEL).sum(dtype=float) / predicted))
    return replace(ranker, spec=ranker.spec.model_copy(update={"offset": offset}))


def ranking_samples(
    data: Dataset, plan: Plan, retriever: Retriever, start: int, stop: int, *, held_out: bool
) -> Samples:
    """A period's labelled impressions with their features."""
    most = _HELD_OUT_ROWS if held_out else data.settings.samples.max_rows
    rows = data.shown.between(start, stop).at_most(most, data.settings.seed) | {WEIGHT: np.ones(1)}
    return labelled(data, plan, retriever, rows | data.features(data.retrieval, rows))


def labelled(data: Dataset, plan: Plan, retriever: Retriever, rows: Samples) -> Samples:
    label = rows.numbers(SECONDS if data.predicts_seconds else CLICKED).astype(np.float32)
    rows = with_ranking_features(data, plan, retriever, rows) | {LABEL: label}
    spent = set(data.retrieval.features) - {*plan.features, *data.context}
    return Samples({name: column for name, column in rows.columns.items() if name not in spent})


def with_ranking_features(data: Dataset, plan: Plan, retriever: Retriever, rows: Samples) -> Samples:
    """`rows` have their retrieval features already."""
    needed = [*plan.features, *(retriever.content.spec.inputs.features if retriever.content else ())]
    rows |= data.features(data.store.plan(data.definitions, [n for n in needed if n not in rows.columns]), rows)
    # A request's candidates are together, and share one user vector.
    asked = (rows.columns[name] for name in ("user_id", REQUEST_TIME, *data.retrieval.context, *data.retrieval.keys))
    keys = (np.atleast_2d((column.codes if isinstance(column, Texts) else column).T) for column in asked)
    starts = run_starts(*chain.from_iterable(keys))
    first = {name: rows.columns[name][starts] for name in retriever.spec.inputs.features}
    users = retriever.user_vectors(first, int(starts.sum()))[starts.cumsum() - 1]
    return rows | {RETRIEVAL_SCORE: retriever.scores(users, rows.texts(CANDIDATE), rows.columns)}
