"""Merging the sources' videos by quota into the candidates that are ranked."""

from collections.abc import Callable, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.catalogue import Mask, Rows

# How many more videos a source is asked for than are needed of it.
_MARGIN = 1.15
_LEAST_WIDENING, _MOST_WIDENING = 1.5, 8


class Source(NamedTuple):
    name: str
    quota: int
    # Up to this many videos, best first.
    find: Callable[[int], Rows]


class Candidates(NamedTuple):
    # In the sources' own order, which decides between equal scores.
    rows: Rows
    # For each source's name, which of the rows it gave.
    sources: dict[str, Mask]
    # What passed the filters and was not needed.
    spare: Rows


def gather(sources: Sequence[Source], count: int, existing: int, passes: Callable[[Rows], Mask]) -> Candidates:
    """Each source's quota of videos that pass, and then more from each in turn until there are `count`.

    The search widens until it has them, or has been through all `existing` videos. It does so by as much as the
    filters have dropped, so a second try is usually the last.
    """
    wanted = int(count * _MARGIN)
    asked = [int(source.quota * _MARGIN) for source in sources]
    asked[0] = max(asked[0], wanted)
    while True:
        if is_everything := wanted >= existing:
            asked = [existing] * len(sources)
        offers = [source.find(n) if n else np.empty(0, np.int32) for source, n in zip(sources, asked, strict=True)]
        rows, place = np.unique(np.concatenate(offers), return_inverse=True)
        passed = passes(rows)
        found = int(np.count_nonzero(passed))
        if is_everything or found >= count:
            break
        widening = min(max(_MARGIN * count / max(found, 1), _LEAST_WIDENING), _MOST_WIDENING)
        wanted = ceil(wanted * widening)
        # The first source makes up for the others, unless it has run out.
        least = wanted if len(offers[0]) < asked[0] else 0
        asked = [max(ceil(n * widening), least) for n in asked]

    places = np.split(place, np.cumsum([len(offer) for offer in offers[:-1]], dtype=int))
    return _merged(sources, [own[passed[own]] for own in places], count, rows, passed)


def _merged(
    sources: Sequence[Source], places: Sequence[NDArray[np.intp]], count: int, rows: Rows, passed: Mask
) -> Candidates:
    """places: For each source, where its videos that passed are among the `rows`, best first."""
    given = {source.name: np.zeros(len(rows), bool) for source in sources}
    is_chosen, chosen = np.zeros(len(rows), bool), []

    def choose(name: str, own: NDArray[np.intp]) -> None:
        chosen.append(own[~is_chosen[own]])
        given[name][own] = is_chosen[own] = True

    for source, own in zip(sources, places, strict=True):
        choose(source.name, own[: source.quota])
    for source, own in zip(sources, places, strict=True):
        if (lacking := count - np.count_nonzero(is_chosen)) > 0:
            choose(source.name, own[~is_chosen[own]][:lacking])
    order = np.concatenate(chosen)
    return Candidates(rows[order], {name: own[order] for name, own in given.items()}, rows[passed & ~is_chosen])
