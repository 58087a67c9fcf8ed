"""The last stage: choosing a page from the scored candidates."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from nextwatch.serving.arrays import Floats, Places, Vectors
from nextwatch.serving.retrieval.inventory import Inventory
from nextwatch.serving.settings import SelectionSettings
from nextwatch.store import clock
from nextwatch.store.catalogue import Rows
from nextwatch.store.features.vocabulary import Texts

# Diversity orders this many videos for each one asked for, which leaves some for the cap to turn to.
_SPARE = 3


def preference(
    merit: Floats, rows: Rows, k: int, history: Texts, now: int, inventory: Inventory, settings: SelectionSettings
) -> Places:
    """All the candidates, most wanted first. `merit` is on a log scale."""
    catalogue = inventory.catalogue
    if settings.freshness:
        published = catalogue.values("published_at", "time").array[rows]
        half_lives = (now - published).clip(0) / (settings.freshness_half_life_hours * clock.HOUR)
        merit = merit + settings.freshness * np.nan_to_num(0.5**half_lives)
    if settings.novelty or settings.diversity:
        directions = inventory.directions(catalogue.texts(rows))
        if settings.novelty:
            merit = merit - settings.novelty * (directions @ inventory.directions(history).T).max(axis=1, initial=0)
        if settings.diversity:
            return diversified(merit, directions, settings.diversity, _SPARE * k)
    return np.argsort(-merit, kind="stable")


def diversified(merit: Floats, directions: Vectors, weight: float, count: int) -> Places:
    """Maximal marginal relevance for the first `count`: each loses by its likeness to the nearest one before it."""
    merit, likeness, first = merit.copy(), np.zeros(len(merit)), []
    for _ in range(min(count, len(merit))):
        first.append(place := (merit - weight * likeness).argmax())
        merit[place] = -np.inf
        np.maximum(likeness, directions @ directions[place], out=likeness)
    return np.array([*first, *np.argsort(-merit, kind="stable")[: len(merit) - len(first)]], np.intp)


def capped(channels: NDArray[np.int32], k: int, cap: int) -> Places:
    """The places of the first `k`, in order, with at most `cap` of a channel. A negative channel is none.

    If that leaves too few, every channel gets one more until there are enough.
    """
    first = Counter(channels[:k].tolist())
    if not cap or all(count <= cap or channel < 0 for channel, count in first.items()):
        return np.arange(first.total())
    by_channel = channels.argsort(kind="stable")
    ordered, earlier = channels[by_channel], np.empty(len(channels), np.intp)
    earlier[by_channel] = (np.arange(len(ordered)) - ordered.searchsorted(ordered)) * (ordered >= 0)
    return np.sort(np.maximum(earlier, cap - 1).argsort(kind="stable")[:k])


def room(channels: NDArray[np.int32], settings: SelectionSettings) -> int:
    """How many of these videos one page can have under the cap."""
    counts = np.unique(channels[channels >= 0], return_counts=True)[1]
    return len(channels) - int((counts - (settings.max_per_channel or len(channels))).clip(0).sum())
