"""What a posterior has learned, for people."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nextwatch.serving.bayes.posterior import Posterior
from nextwatch.serving.bayes.regressors import Regressors, find

_MOVERS = 10


@dataclass(frozen=True)
class Mover:
    """Videos with this value get `factor` times the ranker's prediction, other things equal. The interval is of 95%."""

    feature: str
    value: str
    factor: float
    low: float
    high: float


@dataclass(frozen=True)
class Summary:
    model: str
    version: str
    # It is what the log up to this position says of this time.
    position: int
    updated_at: int
    impressions: int
    # The share of their expected watch time that has not had time to arrive.
    open_share: float
    # For the latest of them: the corrected predictions over the ranker's, and the mean standard deviation of their
    # logarithms.
    level: float
    uncertainty: float
    rising: list[Mover]
    falling: list[Mover]


def movers(
    posterior: Posterior, regressors: Regressors, names: Mapping[int, tuple[str, str]]
) -> tuple[list[Mover], list[Mover]]:
    """The terms whose intervals lie furthest above 1, and those furthest below."""
    loadings = np.zeros(len(posterior.means))
    np.maximum.at(loadings, find(posterior.terms, regressors.terms), regressors.loadings.astype(np.float64))
    means, margins = loadings * posterior.means, 1.96 * loadings * np.sqrt(posterior.variances)

    def furthest(sign: int) -> list[Mover]:
        clear = (sign * means - margins)[:-1]
        places = (place for place in np.argsort(-clear)[:_MOVERS] if clear[place] > 0)
        bounds = ((place, means[place] + np.array([0, -1, 1]) * margins[place]) for place in places)
        return [Mover(*names[int(posterior.terms[place])], *np.exp(logs).tolist()) for place, logs in bounds]

    return furthest(1), furthest(-1)
