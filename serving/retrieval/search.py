"""One attempt's search for candidates."""

import numpy as np

from nextwatch.serving import selection
from nextwatch.serving.arrays import Vectors
from nextwatch.serving.attempt import CATALOGUE, TooFewError
from nextwatch.serving.inquiry import Inquiry
from nextwatch.serving.retrieval import conditions
from nextwatch.serving.retrieval.candidates import Candidates, Source, gather
from nextwatch.serving.retrieval.screen import Screen
from nextwatch.serving.retrieval.sources import Sources
from nextwatch.store.catalogue import Mask, Rows
from nextwatch.store.errors import Unavailable
from nextwatch.store.features.columns import Columns


def search(inquiry: Inquiry, user: Vectors) -> tuple[Candidates, Columns]:
    """The candidates for a user with this vector, and the features that were read for them on the way."""
    request, attempt, funnel = inquiry.request, inquiry.attempt, inquiry.funnel
    _follow_catalogue(inquiry)
    attempt.begin("conditions")
    allowed = conditions.meeting(request.filters, inquiry.catalogue) if request.filters else None
    existing = inquiry.catalogue.size if allowed is None else int(np.count_nonzero(allowed))
    if funnel and allowed is not None:
        funnel.note("filters", existing, np.flatnonzero(~allowed[:-1]))

    (sources, count), screen = _sources(inquiry, user, allowed), Screen(inquiry)
    candidates = gather(sources, count, existing, screen.passes)
    while count <= len(candidates.rows) < inquiry.settings.candidates and not _fills_a_page(inquiry, candidates.rows):
        count = min(2 * len(candidates.rows), inquiry.settings.candidates)
        candidates = gather(sources, count, existing, screen.passes)

    if len(candidates.rows) < request.k and attempt.slow.intersection(attempt.degraded):
        raise TooFewError
    if attempt.degraded and not len(candidates.rows):
        raise Unavailable(f"Nothing is left to recommend from without {', '.join(attempt.degraded)}.")
    if funnel:
        funnel.note("quotas", len(candidates.rows), candidates.spare)
    return candidates, screen.features_of(candidates.rows)


def _follow_catalogue(inquiry: Inquiry) -> None:
    if inquiry.attempt.begin("catalogue", CATALOGUE):
        snapshot, log = inquiry.snapshot, inquiry.state.store.workspace.log
        inquiry.catalogue.follow(snapshot.head.catalogue if snapshot else log.head())
        inquiry.inventory.follow()
        if snapshot:
            inquiry.inventory.newcomers.follow(inquiry.live, snapshot)


def _sources(inquiry: Inquiry, user: Vectors, allowed: Mask | None) -> tuple[list[Source], int]:
    """Those for this kind of request, and how many candidates they are to give."""
    k, settings = inquiry.request.k, inquiry.settings
    sources = Sources(inquiry.inventory, inquiry.state.trending, inquiry.attempt, allowed, user, inquiry.language)
    if inquiry.request.seed:
        count = max(settings.related_candidates, k + k // 2)
        return sources.related(inquiry.seed_direction, count), count
    if inquiry.is_stranger:
        return sources.for_stranger(2 * k), k
    count = max(settings.candidates, k)
    return sources.home(inquiry.history, settings.quotas, count), count


def _fills_a_page(inquiry: Inquiry, rows: Rows) -> bool:
    """A few candidates may be from too few channels to do that under the cap."""
    return selection.room(inquiry.inventory.channels(rows), inquiry.settings.selection) >= inquiry.request.k
