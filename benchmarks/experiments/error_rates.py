"""False alarms and power of the experiment report, on the simulator's users split again and again.

python -m benchmarks.experiments.error_rates [--seed N] [--only alarms|power]
"""

import tempfile
import time
from copy import copy
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import stats

from benchmarks.harness.options import Options
from benchmarks.harness.report import print_cost, print_table
from nextwatch.simulator import SiteConfig, simulate
from nextwatch.store import clock, duck
from nextwatch.store.clock import DAY
from nextwatch.store.experiments import entries, outcomes, statistics
from nextwatch.store.experiments.design import Arm, Experiment
from nextwatch.store.experiments.outcomes import BEFORE_DAYS, Totals
from nextwatch.store.experiments.report import summarise
from nextwatch.store.ingest import import_rows
from nextwatch.store.workspace import Workspace

USERS, DAYS, TESTS = 5000, 28, 200
POWER_DAY, POWER_TESTS = 14, 2000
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
        alarms = [any(not day.lift.low <= 0 <= day.lift.high for day in own.by_day) for own in report.comparisons]
        rows.append([*alarms, any(alarms), bool(report.doubts), *naive_alarms(observed)])
    return map(str, np.sum(rows, axis=0))


def plant(users, metric, lift, reached, rng):
    """The second arm gains `lift` on average, all of it among a random share `reached` of its users."""
    gains = np.where((users.arms == 1) & (rng.random(len(users.arms)) < reached), lift / reached, 0)
    seconds, clicks, impressions = users.since
    if metric == WATCH:
        return users._replace(since=Totals(seconds * (1 + gains), clicks, impressions))
    return users._replace(since=Totals(seconds, clicks + rng.poisson(clicks * gains), impressions))


def power(site, tests, metric, reached, rng):
    """By that day's look alone, which is cheap enough to repeat until the share is known to a point or two."""

    def look(users):
        return statistics.lifts(users, metric, 2, POWER_DAY)[0]

    rows, (everyone,) = [], site.outcomes.as_of([POWER_DAY])
    for _ in range(tests):
        users = everyone._replace(arms=rng.integers(2, size=len(everyone.arms)))
        stated = look(users).detectable
        found = look(plant(users, metric, stated, reached, rng))
        plain = look(users._replace(before=Totals(*np.zeros_like(users.before)))).detectable
        rows.append([stated, plain, found.verdict == "better", found.interval.low <= stated <= found.interval.high])
    return (f"{mean:.1%}" for mean in np.mean(rows, axis=0))


def main():
    parser = Options(__doc__)
    parser.add_number("--seed", 0)
    parser.add_subset("--only", ["alarms", "power"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        site = Site(options.seed, folder)
    rng = np.random.default_rng(options.seed)
    heavy = stretched(site, rng)
    describe("Simulated", site)
    describe("Stretched", heavy)

    def salts(case):
        return [f"{options.seed} {case} {number}" for number in range(TESTS)]

    designs = {
        "50:50": (site, {}),
        "50:50, a tenth of the users": (site, {"traffic": 0.1}),
        "90:10, stretched": (heavy, {"control_weight": 9}),
    }
    if "alarms" in options.only:
        print_table(
            [(name, *false_alarms(own, salts(name), **design)) for name, (own, design) in designs.items()],
            ("Split", "Watch time", "Click rate", "Either", "Doubts", "Daily t-test", "Daily z-test of impressions"),
        )
    plants = {
        "Watch time": (site, WATCH, 1),
        "Click rate": (site, CLICKS, 1),
        "Watch time, stretched": (heavy, WATCH, 1),
        "Watch time, stretched, in half of the users": (heavy, WATCH, 0.5),
    }
    if "power" in options.only:
        print_table(
            [(name, *power(own, POWER_TESTS, *planted, rng)) for name, (own, *planted) in plants.items()],
            ("Lift in", "Stated", "With no past", "Found", "In the interval"),
        )
    print_cost()


if __name__ == "__main__":
    main()
