"""What the posterior costs a request and the learner, in CPU time, on the demo's simulated site.

python -m benchmarks.bayesian.costs
"""

import time
from contextlib import ExitStack

import numpy as np

from benchmarks.harness import sites
from benchmarks.harness.options import Options
from benchmarks.harness.report import duration, print_cost, print_table
from benchmarks.harness.timing import cpu_seconds
from nextwatch.serving import Recommender
from nextwatch.serving.bayes import shelf, summaries
from nextwatch.simulator import Driver, InProcess, Run, SiteConfig
from nextwatch.store.clock import DAY, MINUTE
from nextwatch.training import train

REQUESTS, UPDATES = 200, 5
ON = {"bayes.updates": True}
SERVING = {"off": {}, "updates": ON, "updates and exploring": ON | {"bayes.explore": 0.125}}
# A long memory fills the window.
LEARNING = ON, ON | {"bayes.half_life_hours": 168}


def learning(run, workspace, settings):
    with Recommender(workspace, settings, learn=False) as recommender:
        first, later = cpu_seconds(recommender.learn), []
        driver = Driver(run, api := InProcess(recommender, workspace), related=False)
        for _ in range(UPDATES):
            driver.advance(run.now + 5 * MINUTE)
            api.refresh()
            later.append(cpu_seconds(recommender.learn))
        path = shelf.path_of(workspace, "m1", recommender.settings.bayes)
    rows = f"{summaries(workspace)[0].impressions:,}"
    return rows, duration(first), duration(np.median(later)), f"{path.stat().st_size / 1e3:.0f} kB"


def serving(workspace):
    """The settings take turns, so that each meets the same load."""
    with ExitStack() as stack:
        each = [stack.enter_context(Recommender(workspace, own, learn=False)) for own in SERVING.values()]
        seconds = [
            [cpu_seconds(r.recommend, f"u{n + 1}", clock=time.thread_time) for r in each] for n in range(REQUESTS)
        ]
    return zip(SERVING, map(duration, np.median(seconds, axis=0)), strict=True)


def main():
    Options(__doc__).parse_args()
    run = Run(SiteConfig(), sites.START)
    past = run.advance(run.now + 14 * DAY)
    with run.as_clock(), sites.workspace(past) as workspace:
        train(workspace, {"retriever.max_rounds": 1, "ranker.max_rounds": 1, "split.test": 0})
        print_table(
            [learning(run, workspace, own) for own in LEARNING], ("Impressions", "Catching up", "Update", "File")
        )
        print_table(serving(workspace), ("Setting", "Median request"))
    print_cost()


if __name__ == "__main__":
    main()
