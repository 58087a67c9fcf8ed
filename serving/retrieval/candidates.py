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

    The search widens until it has that many and the first source's quota, or has been through all `existing` videos.
    It does so by as much as the filters have dropped, so a second try is usually the last.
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
        starts = np.cumsum([len(offer) for offer in offers[:-1]], dtype=int)
        places = [own[passed[own]] for own in np.split(place, starts)]
        # The first source makes up for the others, and they for it only once it has run out.
        has_run_out = len(offers[0]) < asked[0]
        due = 0 if has_run_out else min(sources[0].quota, count)
        need = max(_times(count, int(np.count_nonzero(passed))), _times(due, len(places[0])))
        if is_everything or need <= 1:
            return _merged(sources, places, count, rows, passed)
        widening = min(max(_MARGIN * need, _LEAST_WIDENING), _MOST_WIDENING)
        wanted = ceil(wanted * widening)
        asked = [max(ceil(n * widening), wanted if has_run_out else 0) for n in asked]


def _times(needed: int, found: int) -> float:
    """How many times as many are needed. Finding none counts as finding half of one."""
    return needed / (found or 0.5)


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
