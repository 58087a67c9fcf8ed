"""Correcting a trained ranker's outputs, so that they match what happened on rows that it did not learn from."""

from dataclasses import replace
from typing import Literal

import numpy as np

from nextwatch.store.models.heads import QUANTILE, Chance, Floats, sigmoid
from nextwatch.store.models.stages import Ranker
from nextwatch.training.rankers.base import Labelled, RankingTask
from nextwatch.training.rankers.objectives import outcome_of
from nextwatch.training.rankers.steadying import steadied

_TRAINING_ROWS, _HELD_OUT_ROWS = 100_000, 300_000
# How far the level and the slope are expected to be off, as standard deviations. A few held-out rows then move them
# little. The training rows can move the level freely.
_LEVEL, _SLOPE, _FREE, _FIXED = 0.1, 0.1, 10.0, 1e-4
# How far the level is expected to move between one held-out period and the next.
_DRIFT = 0.03
_MOST_STEPS = 30


def calibrate(ranker: Ranker, task: RankingTask, steadiness: float) -> Ranker:
    learned = task.training.at_most(_TRAINING_ROWS)
    ranker = _corrected(steadied(ranker, learned, steadiness), learned, (_FREE, _FIXED))
    if len(task.validation):
        ranker = _corrected(ranker, task.validation.at_most(_HELD_OUT_ROWS), (_LEVEL, _SLOPE))
    return ranker


def with_level(ranker: Ranker, predicted: Floats, actual: Floats) -> Ranker:
    """Moved towards later held-out rows, for which it has `predicted`. Its segments move with it."""
    if ranker.spec.heads.kind == "click" or not len(actual):
        return ranker
    shift, _ = fit_line("log", np.log(predicted), actual, np.ones(len(actual)), (_DRIFT, _FIXED))
    spec, *specs = (
        own.spec.model_copy(update={"offset": own.spec.offset + shift}) for own in (ranker, *ranker.segments)
    )
    named = tuple(own.model_copy(update={"ranker": moved}) for own, moved in zip(spec.segments, specs, strict=True))
    segments = tuple(replace(own, spec=moved) for own, moved in zip(ranker.segments, specs, strict=True))
    return replace(ranker, spec=spec.model_copy(update={"segments": named}), segments=segments)


def _corrected(ranker: Ranker, rows: Labelled, spreads: tuple[float, float]) -> Ranker:
    heads, offset, logits = ranker.spec.heads, ranker.spec.offset, ranker.logits(rows.batch)
    logs = heads.log_expected(logits, rows.batch) + offset
    if heads.kind != "click":
        shift, factor = fit_line("log", logs, rows.labels, rows.weights, spreads)
        logs, offset = shift + factor * logs, shift + factor * offset
        heads = heads.model_copy(update={"slope": factor * heads.slope})
    chances = dict(heads.chances)
    for name, line in heads.chances.items():
        if name != QUANTILE and (known := ~np.isnan(outcome := outcome_of(rows, name))).any():
            # Without a logit of its own, nothing says what the slope should be.
            own = spreads if line.column is not None else (_FREE, 1.0)
            given = heads.logit(name, logits, logs)[known]
            shift, factor = fit_line("logit", given, outcome[known], rows.weights[known], own)
            chances[name] = Chance(column=line.column, slope=factor * line.slope, offset=shift + factor * line.offset)
    heads = heads.model_copy(update={"chances": chances})
    return replace(ranker, spec=ranker.spec.model_copy(update={"offset": offset, "heads": heads}))


def fit_line(
    link: Literal["log", "logit"], given: Floats, actual: Floats, weights: Floats, spreads: tuple[float, float]
) -> tuple[float, float]:
    """The likeliest `shift + factor * given`, under normal priors on how far the level and the factor are off."""
    mean = np.exp if link == "log" else sigmoid
    given, weights, predicted = given.astype(np.float64), weights.astype(np.float64), mean(given)
    centre = np.average(given, weights=weights * predicted)
    terms, prior = np.column_stack([np.ones(len(given)), given - centre]), np.power(spreads, -2.0)
    if spreads[0] < _FREE:
        # Seconds, and rows that stand for several, vary more than counts do. They are that much less evidence.
        weights /= max(float(np.sum((weights * (actual - predicted)) ** 2) / (weights @ predicted)), 1)

    moves = np.zeros(2)
    for _ in range(_MOST_STEPS):
        predicted = mean(given + terms @ moves)
        variances = weights * predicted * (1 if link == "log" else 1 - predicted)
        gradient = (weights * (actual - predicted)) @ terms - prior * moves
        step = np.linalg.solve((terms.T * variances) @ terms + np.diag(prior), gradient)
        # Newton's steps overshoot from far away.
        moves += step / max(2 * abs(step).max(), 1)
        if abs(step).max() < 1e-6:
            break
    # Calibration never reverses the order.
    level, slope = moves[0], max(moves[1], -0.9)
    return float(level - slope * centre), float(1 + slope)
