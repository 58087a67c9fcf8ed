"""Training the second stage, on a period that the retriever behind its samples has not seen."""

import numpy as np

from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.plan import Plan
from nextwatch.store.models.inputs import CANDIDATE, RETRIEVAL_SCORE
from nextwatch.store.models.stages import Ranker, Retriever, StageSpec
from nextwatch.training.candidates import pair_up
from nextwatch.training.dataset import Dataset
from nextwatch.training.fitting import describe_inputs, fit_vocabularies
from nextwatch.training.rankers.base import Labelled, RankerModel, RankingTask
from nextwatch.training.samples import CLICKED, SECONDS, Samples

LABEL, WEIGHT = "_label", "_weight"

_LEAST_OCCURRENCES, _MOST_TERMS = 20, 200_000
_HELD_OUT_ROWS = 200_000
# With fewer held-out positives than this, calibrating on them would add more noise than it removes.
_LEAST_TO_CALIBRATE = 100


def train_ranker(data: Dataset, model: RankerModel, plan: Plan, training: Samples, validation: Samples) -> Ranker:
    if not training.numbers(LABEL).any():
        raise NextwatchError(
            "The ranker's period has no watch to learn from. Import more events, or train with `--ranker none`."
        )
    features = {name: training.columns[name] for name in (*plan.features, CANDIDATE, RETRIEVAL_SCORE)}
    inputs = describe_inputs("ranking", data.definitions, features)
    vocabularies = fit_vocabularies(inputs, training, _LEAST_OCCURRENCES, _MOST_TERMS)
    encoded = [
        Labelled(inputs.encode(rows.columns, len(rows), vocabularies), rows.numbers(LABEL))
        for rows in (training, validation)
    ]
    format, content = model.train(RankingTask(encoded[0], encoded[1], inputs, vocabularies, data.settings.seed))
    spec = StageSpec(name=model.name, inputs=inputs, format=format)

    rows = validation if np.count_nonzero(validation.numbers(LABEL)) >= _LEAST_TO_CALIBRATE else training
    predicted = Ranker(spec, content, vocabularies).expected(rows.columns, len(rows)) @ rows.numbers(WEIGHT)
    offset = float(np.log(rows.numbers(LABEL).sum(dtype=float) / predicted))
    return Ranker(spec.model_copy(update={"offset": offset}), content, vocabularies)


def ranking_samples(
    data: Dataset, plan: Plan, retriever: Retriever, start: int, stop: int, *, held_out: bool
) -> Samples:
    """A period's labelled rows with their features. `WEIGHT` is how many rows each stands for."""
    settings = data.settings
    most = _HELD_OUT_ROWS if held_out else settings.samples.max_rows
    if data.has_impressions:
        rows = data.shown.between(start, stop).at_most(most, settings.seed) | {WEIGHT: np.ones(1)}
        rows = rows | data.features(data.retrieval, rows)
    else:
        watches = data.shown.between(start, stop).at_most(most // (settings.samples.negatives + 1), settings.seed)
        rows = _against_retrieved(data, retriever, watches | data.features(data.retrieval, watches))
    label = rows.numbers(SECONDS if data.predicts_seconds else CLICKED).astype(np.float32)
    return with_ranking_features(data, plan, retriever, rows) | {LABEL: label}


def with_ranking_features(data: Dataset, plan: Plan, retriever: Retriever, rows: Samples) -> Samples:
    """`rows` have their retrieval features already."""
    scores = retriever.scores(retriever.user_vectors(rows.columns, len(rows)), rows.texts(CANDIDATE))
    lacking = data.store.plan(data.definitions, [name for name in plan.features if name not in rows.columns])
    return rows | data.features(lacking, rows) | {RETRIEVAL_SCORE: scores}


def _against_retrieved(data: Dataset, retriever: Retriever, watches: Samples) -> Samples:
    """Each watch that retrieval found, and some of the other candidates as negatives.

    A watch that it missed is left out: the ranker will never be shown such a video, and would learn
    from it that a low retrieval score is a good sign.
    """
    settings = data.settings.samples
    videos, watched = data.replay.retrieve(retriever, watches, settings.candidates)
    rate = min(settings.negatives / watched.shape[1], 1)
    drawn = np.random.default_rng(data.settings.seed).random(watched.shape) < rate
    chosen = (watched | drawn & (videos.codes >= 0)) & watched.any(axis=1, keepdims=True)
    rows, positive = pair_up(watches, videos, chosen), watched[chosen]
    seconds = np.where(positive, rows.numbers(SECONDS), 0)
    return rows | {SECONDS: seconds, CLICKED: positive, WEIGHT: np.where(positive, 1, 1 / rate)}
