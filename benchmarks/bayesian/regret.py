"""Regret after a shift in taste, with and without fast updates and exploration, on a simulated site.

python -m benchmarks.bayesian.regret [--seeds N...] [--shift N] [--only NAME...]

Seed 0 chose the defaults, so do not report it.
"""

import json
import sys
from contextlib import contextmanager
from copy import copy
from dataclasses import replace

import numpy as np

from benchmarks.harness import sites
from benchmarks.harness.options import Options
from benchmarks.harness.report import print_cost, print_table
from benchmarks.harness.sites import START
from nextwatch.serving import Recommender, selection
from nextwatch.serving.bayes import exploring
from nextwatch.serving.settings import SelectionSettings
from nextwatch.simulator import Driver, InProcess, Run, SiteConfig
from nextwatch.store import clock
from nextwatch.store.clock import DAY
from nextwatch.training import train

DAYS_BEFORE, DAYS_AFTER, SHIFT = 7, 3, 2.0
SITE = {"users": 600, "videos": 500, "channels": 80, "activity": 0.8, "days": DAYS_BEFORE + DAYS_AFTER}
# Each night's model learns from all but the last hours, and always goes live. `daily` would hold a whole day out.
TRAINING = {"split.validation": 0.03, "split.test": 0}
UPDATES, EXPLORE = {"bayes.updates": True}, {"bayes.explore": 0.125}
ARMS = {"greedy": {}, "explore": EXPLORE, "updates": UPDATES, "both": UPDATES | EXPLORE}


class Judged(InProcess):
    """It values each page against the best that the same rules allow, by the truth at that moment."""

    def __init__(self, run, recommender, workspace):
        super().__init__(recommender, workspace)
        self.pages, self.predicted, self._site, self._paged = [], 0, run.site, {}
        self._known = run.site.videos.published_by(run.now)
        # It knows the shift, every video's quality and each user's past, but takes everyone's taste to be the mean.
        self._impersonal, users = copy(run.site), run.site.users
        common = np.broadcast_to(users.topic_taste.mean(axis=0), users.topic_taste.shape)
        self._impersonal.users = replace(users, topic_taste=common, style_taste=0 * users.style_taste)

    def refresh(self):
        self._recommender.learn()

    def send(self, table, rows):
        super().send(table, rows)
        self._known += len(rows) * (table == "videos")

    def ask(self, call, body):
        answer, user = super().ask(call, body), int(body["user_id"][1:]) - 1
        page = [int(item["video_id"][1:]) - 1 for item in answer["items"]]
        earlier = self._paged[user] if body["cursor"] else []
        self._paged[user] = earlier + page

        videos = np.arange(self._known)
        users = np.full(len(videos), user)
        allowed = np.setdiff1d(videos[~self._site.memory.has_watched(users, videos)], earlier)
        truth, impersonal = (self._worth(site, users, videos) for site in (self._site, self._impersonal))
        best = [truth[self._best(allowed, worth, len(page))].mean() for worth in (truth, impersonal)]
        self.pages.append((clock.now(), truth[page].mean(), *best))
        self.predicted += sum(item["expected_watch_seconds"] for item in answer["items"])
        return answer

    def _worth(self, site, users, videos):
        click = site.click_probability(users, videos, clock.now())
        return click * site.completion(users, videos) * site.videos.duration_seconds[videos]

    def _best(self, allowed, worth, k):
        order = allowed[np.argsort(-worth[allowed])]
        return order[selection.capped(self._site.videos.channel[order], k, SelectionSettings().max_per_channel)]


def before_the_shift(seed):
    run = Run(SiteConfig(seed=seed, **SITE), START)
    return run, run.advance(START + DAYS_BEFORE * DAY)


@contextmanager
def trained(seed):
    run, past = before_the_shift(seed)
    with run.as_clock(), sites.workspace(past) as workspace:
        train(workspace, TRAINING)
        yield workspace


def play(seed, workspace, settings, shift):
    run, _ = before_the_shift(seed)
    run.site.shift_tastes(shift)
    exploring.RANDOM = np.random.default_rng(seed)
    earned = 0
    with run.as_clock(), Recommender(workspace, settings, learn=False) as recommender:
        api = Judged(run, recommender, workspace)
        driver = Driver(run, api, related=False)
        for day in range(DAYS_AFTER):
            if day:
                train(workspace, TRAINING, promote=True)
            earned += driver.advance(run.now + DAY).truth["expected_watch_seconds"].to_numpy().sum()
    at, served, best, impersonal = np.array(api.pages).T
    days = (at - START) // DAY - DAYS_BEFORE
    return {
        "pages": len(at),
        "seconds": served.mean(),
        "regret": (best - served).mean(),
        "by_day": [(best - served)[days == day].mean() for day in range(DAYS_AFTER)],
        "personal": (best - impersonal).mean(),
        "calibration": api.predicted / earned,
    }


def report(results):
    """`results` has a list for each arm, with an entry a seed. The first arm is the baseline."""

    def figure(arm, name):
        return np.array([result[name] for result in results[arm]])

    def ratio(own, base):
        return f"{own.sum() / base.sum():.2f} ({', '.join(f'{share:.2f}' for share in own / base)})"

    first, rows = next(iter(results)), []
    shared = {arm: figure(arm, "regret") - figure(arm, "personal") for arm in results}
    for arm in results:
        by_day = ", ".join(f"{regret:.0f}" for regret in figure(arm, "by_day").mean(axis=0))
        regret, seconds = figure(arm, "regret"), figure(arm, "seconds")
        rows.append(
            (
                *(arm, f"{seconds.mean():.0f}", f"{regret.mean():.0f} ({by_day})"),
                *(ratio(regret, figure(first, "regret")), f"{shared[arm].mean():.0f}"),
                *(ratio(shared[arm], shared[first]), f"{figure(arm, 'calibration').mean():.2f}"),
            )
        )
    heads = "Arm", "True seconds", "Regret (by day)", "Ratio (by seed)", "Shared regret", "Ratio (by seed)"
    print_table(rows, (*heads, "Predicted ÷ true"))
    print_cost()


def main():
    parser = Options(__doc__)
    parser.add_seeds(1, 2, 3)
    parser.add_number("--shift", SHIFT)
    parser.add_subset("--only", ARMS)
    options = parser.parse_args()
    results = {arm: [] for arm in options.only}
    for seed in options.seeds:
        with trained(seed) as first:
            for arm, own in results.items():
                with sites.copied(first) as workspace:
                    own.append(play(seed, workspace, ARMS[arm], options.shift))
                print(json.dumps({"seed": seed, "arm": arm} | own[-1]), file=sys.stderr, flush=True)
    report(results)


if __name__ == "__main__":
    main()
