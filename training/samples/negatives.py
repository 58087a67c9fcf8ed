"""Which rows without a click the ranker learns from."""

import numpy as np

from nextwatch.store.clock import DAY
from nextwatch.training.samples.rows import CLICKED, OUTCOMES, WEIGHT, Samples
from nextwatch.training.settings import SampleSettings


def kept(rows: str, settings: SampleSettings, seed: int, *, has_served: bool) -> str:
    """A query of those that `negative_rule` keeps, from a query of `Attribution.with_further`."""
    place = "coalesce(position, 0)"
    above = f"coalesce({place} <= max({place}) FILTER (_engaged) OVER page, false)"
    # Drawn by the row's identity, so that a later run makes the same choice.
    sampled = f"({above} OR hash(_identity::VARCHAR || '/{seed}') < {settings.below_click_rate * 2.0**64!r}::DOUBLE)"
    # A page with no impression was never seen, or went to a client that reports none: the day's clicks tell which.
    # On a day with no click at all, nothing is being reported.
    is_silent = "avg(_seen::INT) FILTER (_served AND _engaged) OVER client < 0.5 AND NOT bool_or(_seen) OVER page"
    # The feature log is up to date, while the client's events may come in nightly batches.
    is_silent += " AND _happened <= max(_happened) FILTER (_engaged) OVER ()"
    condition = {
        "auto": f"_seen OR ({is_silent} AND {sampled})" if has_served else "true",
        "seen": "_seen",
        "served": "true",
        "above_click": above,
        "above_click_sampled": sampled,
    }[settings.negative_rule]
    if " OVER " not in condition:
        return f"FROM ({rows}) WHERE {condition}"
    return f"""
        FROM ({rows})
        WINDOW page AS (PARTITION BY user_id, request_id, CASE WHEN request_id IS NULL THEN _happened END),
               client AS (PARTITION BY surface, _happened // {DAY})
        QUALIFY {condition}"""


def down_sampled(rows: Samples, settings: SampleSettings, seed: int) -> Samples:
    """Every positive and a share of the negatives, each with the `WEIGHT` that makes up for those left out."""
    if settings.keep_negatives == 1 or not len(rows):
        return rows | {WEIGHT: np.ones(1, np.float32)}
    rate = np.full(len(rows), settings.keep_negatives)
    if settings.keep_recent_days:
        rate += (1 - rate) * 0.5 ** ((rows.times[-1] - rows.times) / (settings.keep_recent_days * DAY))
    for name in rows.columns.keys() & {CLICKED, *OUTCOMES.values()}:
        rate[rows.numbers(name) == 1] = 1
    is_kept = np.random.default_rng(seed).random(len(rows)) < rate
    return rows[is_kept] | {WEIGHT: (1 / rate[is_kept]).astype(np.float32)}
