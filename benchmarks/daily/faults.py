"""What `daily` does with a day of corrupted events, and on the day after it.

python -m benchmarks.daily.faults [--only NAME...]

Each fault gets its own copy of one site, whose client spoils the events that it sends for a day.
"""

import sys
from copy import deepcopy

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.daily.service import new_site, served, with_history
from benchmarks.harness import sites
from benchmarks.harness.options import Options
from benchmarks.harness.report import print_table
from nextwatch import serving, training
from nextwatch.store.workspace import Workspace

BOTS_A_STEP = 150


def replaced(events: pa.Table, name: str, values) -> pa.Table:
    return events.set_column(events.schema.get_field_index(name), name, values)


def milliseconds(events, site):
    return replaced(events, "watch_seconds", pc.multiply(events["watch_seconds"], 1000))


def lost_watches(events, site):
    return events.filter(pc.field("event") != "watch")


def lost_outcomes(events, site):
    """Clicks go with their watches, and one page in five gets through, so no row looks wrong."""
    gets_through = pc.match_substring_regex(pc.field("request_id"), "^[012]")
    return events.filter(pc.field("event").isin(["impression", "search"]) | gets_through)


def shuffled_ids(events, site):
    """Each id becomes one other, so impressions and watches still agree."""
    ids = site.videos.table["video_id"]
    other = ids.take(np.random.default_rng(0).permutation(len(ids)))
    return replaced(events, "video_id", other.take(pc.index_in(events["video_id"], ids)))


def bot_flood(events, site):
    """New accounts that each watch ten promoted videos to the end, at a person's pace."""
    now, videos = pc.max(events["timestamp"]).value, site.videos.table.slice(0, 10).to_pylist()
    rows = [
        {"user_id": f"bot{now}-{bot}", "video_id": video["video_id"], "timestamp": now - 900_000_000 * place + tick}
        | {"event": event, "watch_seconds": video["duration_seconds"] if event == "watch" else None}
        for bot in range(BOTS_A_STEP)
        for place, video in enumerate(videos, 1)
        for tick, event in enumerate(("impression", "click", "watch"))
    ]
    return pa.concat_tables([events, pa.Table.from_pylist(rows, events.schema)])


FAULTS = {"none": None} | {f.__name__: f for f in (milliseconds, lost_watches, lost_outcomes, shuffled_ids, bot_flood)}


class Spoiling:
    def __init__(self, api, fault, site):
        self.ask, self.refresh, self._send, self.fault, self._site = api.ask, api.refresh, api.send, fault, site

    def send(self, table, rows):
        self._send(table, self.fault(rows, self._site) if self.fault and table == "events" else rows)


def suffer(name: str, run, first: Workspace) -> tuple[str, ...]:
    client, nights, worth = [], [], []

    def spoiling(api):
        client.append(Spoiling(api, FAULTS[name], run.site))
        return client[0]

    with sites.copied(first) as workspace, run.as_clock(), served(run, workspace, spoiling) as service:
        for _ in range(2):
            worth.append(service.day().truth["expected_watch_seconds"].to_numpy().mean())
            nights.append(training.daily(workspace, audit=serving.audit))
            client[0].fault = None
        worth.append(service.day().truth["expected_watch_seconds"].to_numpy().mean())
    problems = [f.check for day in nights[0].checked for f in day.findings if f.severity == "problem"]
    outcomes = [f"{night.outcome}, exit {night.exit_code}" for night in nights]
    mismatches = sum(night.audit["mismatches"] for night in nights)
    row = name, outcomes[0], ", ".join(problems), outcomes[1], *(f"{day:.1f}" for day in worth), str(mismatches)
    print(row, [night.reason for night in nights], file=sys.stderr, flush=True)
    return row


def main() -> None:
    parser = Options(__doc__)
    parser.add_subset("--only", FAULTS)
    parser.add_number("--seed", 1)
    parser.add_number("--users", 400)
    options = parser.parse_args()
    run = new_site(options.seed, options.users)
    with run.as_clock(), with_history(run) as first:
        training.train(first)
        rows = [suffer(name, deepcopy(run), first) for name in options.only]
    days = ("Seconds an impression that day", "The next", "The third")
    print_table(rows, ("Fault", "That night", "Found", "The next night", *days, "Mismatches"))


if __name__ == "__main__":
    main()
