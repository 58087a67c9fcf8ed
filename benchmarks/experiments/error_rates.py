"""False alarms and power of the experiment report, on the simulator's users split again and again.

python benchmarks/experiments/error_rates.py [--seed N] [--tests N]
"""

import argparse
import sys
import tempfile
import time
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import stats

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness.report import print_table, size
from harness.timing import peak_bytes

from nextwatch.simulator import SiteConfig, simulate
from nextwatch.store import clock, duck
from nextwatch.store.clock import DAY
from nextwatch.store.experiments import entries, outcomes, statistics
from nextwatch.store.experiments.design import Arm, Experiment
from nextwatch.store.experiments.outcomes import BEFORE_DAYS, Totals
from nextwatch.store.experiments.report import summarise
from nextwatch.store.ingest import import_rows
from nextwatch.store.workspace import Workspace

USERS, DAYS, POWER_DAY = 5000, 28, 14
WATCH, CLICKS = statistics.METRICS


class Site:
    """A log read once by the product. A user enters at their first impression, and only the arms change."""

    def __init__(self, seed, folder):
        self.start = clock.now() // DAY * DAY - DAYS * DAY
        config = SiteConfig(seed=seed, users=USERS, videos=3000, channels=400, days=BEFORE_DAYS + DAYS)
        events, workspace = simulate(config, self.start + DAYS * DAY).events, Workspace.create(folder)
        import_rows(workspace, "events", events)
        shown = events.filter(pc.field("event") == "impression")
        shown = shown.append_column("at", shown["timestamp"].cast("int64")).filter(pc.field("at") >= self.start)
        first = shown.group_by("user_id").aggregate([("at", "min")]).to_pylist()
        entries.add(workspace, [entries.Entry("e", row["user_id"], "a", row["at_min"]) for row in first])
        self.users = entries.read(workspace.database, "e", clock.NEVER)["user_id"].to_pylist()
        began = time.process_time()
        self.outcomes = outcomes.read(workspace, duck.connect(), self.experiment(""), self.start + DAYS * DAY)
        print(f"{len(events):,} events were read in {time.process_time() - began:.1f} CPU seconds.")

    def experiment(self, salt, control_weight=1, traffic=1):
        arms = Arm(name="a", weight=control_weight), Arm(name="b")
        return Experiment(name="e", arms=arms, traffic=traffic, salt=salt, started_at=self.start)

    def split(self, experiment):
        arms = np.array([{None: -1, "a": 0, "b": 1}[arm and arm.name] for arm in map(experiment.arm_of, self.users)])
        return replace(self.outcomes, arms=arms, entered=np.where(arms < 0, np.inf, self.outcomes.entered))


def stretched(site, rng):
    """Each user's every total times a log-normal factor of their own, for tails heavier than the simulator's."""
    heavy, rows = copy(site), site.outcomes.rows
    factors = rng.lognormal(0, 1.2, len(site.users))[rows["place"].to_numpy()]
    totals = {name: rows[name].to_numpy() * factors for name in Totals._fields}
    heavy.outcomes = replace(site.outcomes, rows=pa.table({"place": rows["place"], "day": rows["day"], **totals}))
    return heavy


def describe(name, site):
    seconds = np.sort(next(site.outcomes.as_of([DAYS])).since.seconds)
    top = seconds[-len(seconds) // 100 :].sum() / seconds.sum()
    print(f"{name}: {len(seconds):,} users, skewness {stats.skew(seconds):.1f}, {top:.0%} of watch time in the top 1%.")


def ever(comparison, holds):
    return any(holds(point.lift) for point in comparison.by_day)


def naive_alarms(observed):
    """Each day at 5%: Welch's t-test of watch time over users, and a z-test of click rate over impressions."""
    found = np.zeros(2, bool)
    for users in observed.as_of(range(1, DAYS + 1)):
        a, b = (np.array(users.since)[:, users.arms == arm] for arm in (0, 1))
        clicks, shown = np.array([a[1:].sum(axis=1), b[1:].sum(axis=1)]).T
        rate = clicks.sum() / shown.sum()
        z = np.diff(clicks / shown)[0] / np.sqrt(rate * (1 - rate) * (1 / shown).sum())
        moments = [value for own in (a[0], b[0]) for value in (own.mean(), own.std(ddof=1), len(own))]
        found |= [stats.ttest_ind_from_stats(*moments, equal_var=False).pvalue < 0.05, abs(z) > 1.96]
    return found


def false_alarms(site, salts, **design):
    rows = []
    for salt in salts:
        observed = site.split(experiment := site.experiment(salt, **design))
        report = summarise(experiment, observed, site.start + DAYS * DAY)
        alarms = [ever(own, lambda lift: not lift.low <= 0 <= lift.high) for own in report.comparisons]
        rows.append([*alarms, any(alarms), bool(report.doubts), *naive_alarms(observed)])
    return map(str, np.sum(rows, axis=0))


def plant(observed, metric, lift, reached, rng):
    """The second arm gains `lift` on average, all of it among a random share `reached` of its users."""
    rows, name = observed.rows, "seconds" if metric == WATCH else "clicks"
    gains = np.where((observed.arms == 1) & (rng.random(len(observed.arms)) < reached), lift / reached, 0)
    more = rows[name].to_numpy() * gains[rows["place"].to_numpy()] * (rows["day"].to_numpy() > 0)
    values = rows[name].to_numpy() + (more if metric == WATCH else rng.poisson(more))
    return replace(observed, rows=rows.set_column(rows.schema.get_field_index(name), name, [values]))


def power(site, salts, metric, reached, rng):
    rows = []
    for salt in salts:
        observed = site.split(experiment := site.experiment(salt))
        (users,) = observed.as_of([POWER_DAY])
        unknown = users._replace(before=Totals(*np.zeros_like(users.before)))
        stated, plain = (statistics.lifts(own, metric, 2, POWER_DAY)[0].detectable for own in (users, unknown))
        report = summarise(experiment, plant(observed, metric, stated, reached, rng), site.start + POWER_DAY * DAY)
        found = report.comparisons[statistics.METRICS.index(metric)]
        missed = ever(found, lambda lift, truth=stated: not lift.low <= truth <= lift.high)
        rows.append([stated, plain, found.verdict == "better", ever(found, lambda lift: lift.low > 0), not missed])
    return (f"{mean:.1%}" for mean in np.mean(rows, axis=0))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tests", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        site = Site(options.seed, folder)
    rng = np.random.default_rng(options.seed)
    heavy = stretched(site, rng)
    describe("Simulated", site)
    describe("Stretched", heavy)

    def salts(case):
        return [f"{options.seed} {case} {number}" for number in range(options.tests)]

    designs = {
        "50:50": (site, {}),
        "50:50, a tenth of the users": (site, {"traffic": 0.1}),
        "90:10, stretched": (heavy, {"control_weight": 9}),
    }
    print_table(
        [(name, *false_alarms(own, salts(name), **design)) for name, (own, design) in designs.items()],
        ("Split", "Watch time", "Click rate", "Either", "Doubts", "Daily t-test", "Daily z-test of impressions"),
    )
    plants = {
        "Watch time": (site, WATCH, 1),
        "Watch time of half the users, stretched": (heavy, WATCH, 0.5),
        "Click rate": (site, CLICKS, 1),
    }
    print_table(
        [(name, *power(own, salts(name), *planted, rng)) for name, (own, *planted) in plants.items()],
        ("Lift in", "Stated", "With no past", f"Found on day {POWER_DAY}", "By then", "Always in the interval"),
    )
    print(f"\n{time.process_time():.0f} CPU seconds, {size(peak_bytes())} at most.")


if __name__ == "__main__":
    main()
