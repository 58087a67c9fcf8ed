"""Which of the scored candidates a request gets, and in what order."""

from typing import NamedTuple

import numpy as np

from nextwatch.serving import selection
from nextwatch.serving.arrays import Floats, Places
from nextwatch.serving.bayes import exploring
from nextwatch.serving.bayes.posterior import Belief, lifted
from nextwatch.serving.inquiry import Inquiry
from nextwatch.store.catalogue import Rows
from nextwatch.store.models.heads import Prediction
from nextwatch.store.models.top import best


class Page(NamedTuple):
    # Among the candidates.
    places: Places
    # The slots, from 0, that a draw from the posterior filled.
    explored: Places = np.empty(0, np.intp)


def choose(inquiry: Inquiry, rows: Rows, merit: Floats) -> Page:
    k, funnel = inquiry.request.k, inquiry.funnel
    # For a stranger the chart chooses the page, and the ranker only orders it.
    by_chart = inquiry.is_stranger and not inquiry.request.seed
    order = _preference(inquiry, rows, -np.log1p(np.arange(len(rows))) if by_chart else merit, k)
    taken = selection.capped(inquiry.inventory.channels(rows[order]), k, inquiry.settings.selection.max_per_channel)
    if funnel:
        reached = int(taken.max(initial=-1)) + 1
        funnel.note("channel_cap", len(rows) - reached + len(taken), rows[np.delete(order[:reached], taken)])
        funnel.note("ranking", len(taken), rows[order[reached:]])
    places = order[taken]
    return Page(places[best(merit[places], k)] if by_chart else places)


def explore(inquiry: Inquiry, rows: Rows, page: Page, own: Prediction, belief: Belief) -> Page:
    """The page with some slots filled by a draw from the belief about the ranker's `own` prediction.

    Where the ranker only orders the page, and does not choose it, nothing changes.
    """
    request, settings, rng = inquiry.request, inquiry.settings, exploring.RANDOM
    ranker_chooses = request.user is not None if request.seed else not inquiry.is_stranger
    if not ranker_chooses or not len(slots := exploring.slots(len(page.places), settings.bayes.explore, rng)):
        return page
    drawn = _preference(inquiry, rows, lifted(own, belief.draw(rng)).merit, len(page.places))
    channels = inquiry.inventory.channels(rows)
    return Page(exploring.page(page.places, drawn, slots, channels, settings.selection.max_per_channel), slots)


def _preference(inquiry: Inquiry, rows: Rows, merit: Floats, k: int) -> Places:
    settings = inquiry.settings.selection
    return selection.preference(merit, rows, k, inquiry.history, inquiry.now, inquiry.inventory, settings)
