"""Dropping the videos that must not be shown to this user now."""

import numpy as np

from nextwatch.serving import cursor
from nextwatch.serving.attempt import EVENT_LOG
from nextwatch.serving.inquiry import Inquiry
from nextwatch.store.catalogue import Mask, Rows
from nextwatch.store.features import columns
from nextwatch.store.features.columns import Columns
from nextwatch.store.features.filters import reasons_to_drop
from nextwatch.store.features.vocabulary import Texts


class Screen:
    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry = inquiry
        # The rows that `passes` last saw, and what it read for them.
        self._rows: Rows = np.empty(0, np.int32)
        self._read: Columns = {}

    def passes(self, rows: Rows) -> Mask:
        """For sorted rows."""
        self._inquiry.attempt.begin("filters")
        passed, funnel = np.ones(len(rows), bool), self._inquiry.funnel
        if funnel:
            funnel.note("sources", len(rows), rows[:0])
        for reason, holds in self._reasons_to_drop(rows).items():
            if funnel:
                funnel.note(reason, int(np.sum(passed & ~holds)), rows[passed & holds])
            passed &= ~holds
        return passed

    def features_of(self, rows: Rows) -> Columns:
        """What has been read for some of the rows that last passed, and need not be read again for the ranker."""
        # A column of one row would pass for a value that all rows share.
        return columns.take(self._read, self._rows.searchsorted(rows)) if len(self._rows) > 1 else {}

    def _reasons_to_drop(self, rows: Rows) -> dict[str, Mask]:
        inquiry, request = self._inquiry, self._inquiry.request
        videos = inquiry.catalogue.texts(rows)
        reasons = reasons_to_drop(self._from_store(videos) if inquiry.snapshot else self._from_log(videos))
        reasons["unpublished"] = inquiry.inventory.is_scheduled(rows, inquiry.now)
        if len(request.seen):
            reasons["earlier_pages"] = np.isin(cursor.hashes(videos), request.seen)
        if request.seed:
            reasons["itself"] = rows == inquiry.seed.codes_in(videos.vocabulary)
        return reasons

    def _from_store(self, videos: Texts) -> Columns:
        live = self._inquiry.live
        self._rows, self._read = videos.codes, self._inquiry.look_up(live.screening_plan, videos)
        return {name: self._read[name] for name in live.filter_plan.features}

    def _from_log(self, videos: Texts) -> Columns:
        """The features of the service `filters`, with no online store: by the offline join, or from the catalogue."""
        inquiry, features = self._inquiry, Columns()
        store, live = inquiry.state.store, inquiry.live
        if "available" in live.filter_plan.features:
            features["available"] = inquiry.catalogue.values("available", "float64").array[videos.codes]
        if len(videos) and inquiry.request.user and inquiry.attempt.begin("filters", EVENT_LOG):
            plan = store.plan(live.definitions, [name for name in live.filter_plan.features if name not in features])
            pairs = inquiry.rows | {"video_id": Texts.of(videos.decode().tolist())}
            features |= store.join(plan, pairs, live.bundle.fit)
        return features
