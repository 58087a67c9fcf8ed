"""Why a video scored as it did, measured by scoring it again with features taken from the other candidates.

These are Shapley values over groups of features, sampled. Together they lead exactly from a typical candidate's score
to the video's.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextwatch.serving.arrays import Floats
from nextwatch.store import pacing
from nextwatch.store.features.columns import REQUEST_TIME, Columns
from nextwatch.store.features.definitions import Definitions, DistributionView, StoredView, TransformView
from nextwatch.store.tables import ID_COLUMN

# How many candidates a video is compared with. Each is turned into it a group at a time, in one order and its reverse.
REFERENCES = 32


class Reasons(NamedTuple):
    """They are of the score's logarithm, and so stand for factors, unless a score was not positive."""

    are_logarithms: bool
    typical: float
    # Shape (videos, groups).
    effects: Floats


def groups_of(definitions: Definitions, features: Sequence[str]) -> list[list[str]]:
    """Features computed from the same data move together: a count with another's square root is no real video."""
    groups = defaultdict(list)
    for feature in features:
        groups[_roots(definitions, feature)].append(feature)
    return list(groups.values())


def measure(
    score: Callable[[Columns], Floats],
    features: Columns,
    groups: Sequence[Sequence[str]],
    scores: Floats,
    places: NDArray[np.intp],
) -> Reasons:
    """For the candidates at `places`. The references are spread evenly over all the candidates' `scores`."""
    count = min(REFERENCES, len(scores))
    references = np.argsort(scores)[((np.arange(count) + 0.5) * len(scores) / count).astype(int)].repeat(2)
    turn = np.random.default_rng(0).permuted(np.tile(np.arange(len(groups)), (count, 1)), axis=1).repeat(2, axis=0)
    turn[1::2] = len(groups) - 1 - turn[1::2]
    # Shape (paths, steps, groups): whether the group has the video's own values by that step.
    is_own = turn[:, None, :] < np.arange(len(groups) + 1)[:, None]
    paths = np.empty((len(places), *is_own.shape[:2]))
    for place, own in zip(places, paths, strict=True):
        donors = np.where(is_own, place, references[:, None, None]).reshape(-1, len(groups))
        mixed = {name: features[name][donors[:, n]] for n, group in enumerate(groups) for name in group}
        own[:] = score(features | mixed).reshape(own.shape)
        pacing.give_way()
    if are_logarithms := bool((paths > 0).all()):
        paths = np.log(paths)
    effects = np.take_along_axis(np.diff(paths), turn[None], axis=2).mean(axis=1)
    return Reasons(are_logarithms, float(paths[0, :, 0].mean()), effects)


def _roots(definitions: Definitions, feature: str) -> frozenset[str]:
    """The views over events and the catalogue's columns that a feature comes from."""
    view = definitions.view_of[feature]
    if isinstance(view, TransformView):
        return frozenset().union(*(_roots(definitions, name) for name in view.inputs if name != REQUEST_TIME))
    if isinstance(view, DistributionView):
        return frozenset()
    is_column = isinstance(view, StoredView) and view.table in ID_COLUMN
    return frozenset([definitions.ref(feature) if is_column else view.name])
