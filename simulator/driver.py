"""A simulated site as the client of a real recommender: it asks for its pages, and reports what its users did."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nextwatch.simulator.api import Api
from nextwatch.simulator.arrays import NONE, Ints
from nextwatch.simulator.policy import Requests
from nextwatch.simulator.run import Run, Simulation
from nextwatch.store.clock import DAY, HOUR

# No event but a conversion arrives this long after its page.
_LATEST = 2 * DAY


class _Page(NamedTuple):
    at: int
    request_id: str | None
    model: str | None
    arm: str | None


_NOT_SERVED = _Page(0, None, None, None)


class Driver:
    """It becomes the run's policy. The workspace must have the site's users, and its videos so far.

    step: Events and new videos are sent this often, in microseconds. Until then a user's next page is asked
        for with the cursor of the last, so that it does not repeat it.
    related: Whether a page beside a video comes from `related`, or from `recommend` as the home page does.
    """

    def __init__(self, run: Run, api: Api, *, step: int = HOUR, related: bool = True) -> None:
        self._run, self._api, self._step, self._related = run, api, step, related
        self._users, self._videos = (
            run.site.users.table["user_id"].to_pylist(),
            run.site.videos.table["video_id"].to_pylist(),
        )
        self._rows = {video: row for row, video in enumerate(self._videos)}
        self._videos_sent = int(run.site.videos.published_by(run.now))
        self._pages: dict[str, _Page] = {}
        self._cursors: dict[int, str | None] = {}
        run.policy = self

    def advance(self, until: int) -> Simulation:
        """As `Run.advance`. Request ids are the served ones, and `truth` also has each page's `model` and `arm`."""
        steps = [self._take_step(min(self._run.now + self._step, until))]
        while self._run.now < until:
            steps.append(self._take_step(min(self._run.now + self._step, until)))
        config = self._run.site.config
        oldest = until - _LATEST - (config.convert_days * DAY if config.convert_rate else 0)
        self._pages = {name: page for name, page in self._pages.items() if page.at > oldest}
        events, truth = pa.concat_tables(s.events for s in steps), pa.concat_tables(s.truth for s in steps)
        return replace(steps[-1], events=events.sort_by("timestamp"), truth=truth.sort_by("timestamp"))

    def refresh(self, now: int) -> None:
        self._api.refresh()

    def pages(self, requests: Requests) -> Ints:
        size = self._run.site.config.page_size
        pages = np.full((len(requests.users), size), NONE, np.int64)
        for place in np.argsort(requests.at, kind="stable").tolist():
            user, at, seed = (int(column[place]) for column in (requests.users, requests.at, requests.related_to))
            body: dict[str, Any] = {"user_id": self._users[user], "k": size, "cursor": self._cursors.get(user)}
            body["surface"] = "home" if seed == NONE else "related"
            with self._run.at(at):
                if seed != NONE and self._related:
                    answer = self._api.ask("related", body | {"video_id": self._videos[seed]})
                else:
                    answer = self._api.ask("recommend", body)
            self._cursors[user] = answer["cursor"]
            self._pages[requests.id(place)] = _Page(at, answer["request_id"], answer["model"], answer["arm"])
            # A video that the site does not have is left off the page.
            shown = [self._rows[item["video_id"]] for item in answer["items"] if item["video_id"] in self._rows]
            pages[place, : len(shown)] = shown
        return pages

    def _take_step(self, until: int) -> Simulation:
        step = self._run.advance(until)
        events, truth = self._as_served(step.events), self._as_served(step.truth, "model", "arm")
        if len(step.videos) > self._videos_sent:
            self._api.send("videos", step.videos.slice(self._videos_sent))
            self._videos_sent = len(step.videos)
        if len(events):
            self._api.send("events", events.drop_columns("received_at"))
        self._cursors.clear()
        return replace(step, events=events, truth=truth)

    def _as_served(self, table: pa.Table, *more: str) -> pa.Table:
        own = table["request_id"].to_pylist()
        pages = [self._pages.get(name, _NOT_SERVED) for name in own]
        ids = pa.array([page.request_id or name for page, name in zip(pages, own, strict=True)], pa.string())
        table = table.set_column(table.schema.get_field_index("request_id"), "request_id", ids)
        for name in more:
            table = table.append_column(name, pa.array([getattr(page, name) for page in pages], pa.string()))
        return table
