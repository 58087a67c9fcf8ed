"""One experiment through the real API, with the simulated site's own recommender as the control.

python -m benchmarks.experiments.end_to_end

It exits with 1 if the report differs from a count of the site's own records, or the audit finds a mismatch.
"""

import sys

import numpy as np
import pandas as pd

from benchmarks.harness import sites
from benchmarks.harness.options import Options
from benchmarks.harness.report import interval, print_cost, print_table
from nextwatch.serving import Recommender, audit, experiments
from nextwatch.serving.experiments import Arm
from nextwatch.simulator import Driver, InProcess, Requests, Run, SiteConfig
from nextwatch.simulator.arrays import NONE
from nextwatch.store import clock, served
from nextwatch.store.clock import DAY, HOUR
from nextwatch.training import train

HISTORY, DAYS, LOG_DAYS = 10, 7, 1
CONFIG = SiteConfig(users=1000, videos=800, channels=100, days=HISTORY + DAYS)


class WithOwn(InProcess):
    """A client that keeps the site's first policy, and notes each user's arm and first call."""

    def __init__(self, recommender, workspace, run):
        super().__init__(recommender, workspace)
        self.entered, self.calls, self._own = {}, 0, run.policy
        self._videos = run.site.videos.table["video_id"].to_pylist()
        self._users = {user: row for row, user in enumerate(run.site.users.table["user_id"].to_pylist())}

    def refresh(self):
        super().refresh()
        self._own.refresh(clock.now())

    def ask(self, call, body):
        answer, user = super().ask(call, {**body, "has_own": True}), body["user_id"]
        self.calls += 1
        assert self.entered.setdefault(user, (answer["arm"], clock.now()))[0] == answer["arm"]
        if not answer["use_own"]:
            return answer
        seed = self._videos.index(body["video_id"]) if call == "related" else NONE
        (page,) = self._own.pages(Requests(*np.array([[self._users[user]], [clock.now()], [seed]])))
        return answer | {"items": [{"video_id": self._videos[row]} for row in page if row != NONE]}


def recount(entered, events, end):
    """By arm: users, watch seconds per user, and clicks over impressions."""
    users = pd.DataFrame.from_dict(entered, "index", columns=["arm", "entered"])
    rows = events.to_pandas().assign(at=events["timestamp"].cast("int64").to_numpy()).join(users, "user_id", "inner")
    rows = rows[(rows["at"] >= rows.entered // clock.SECOND * clock.SECOND) & (rows["at"] <= end)]
    counts, kinds = users.arm.value_counts(), pd.crosstab(rows.arm, rows.event)
    seconds = rows[rows.event == "watch"].groupby("arm").watch_seconds.sum()
    return {arm: (n, seconds[arm] / n, kinds.click[arm] / kinds.impression[arm]) for arm, n in counts.items()}


def main():
    Options(__doc__).parse_args()
    run = Run(CONFIG, clock.now() // DAY * DAY)
    with run.as_clock(), sites.workspace(run.advance(run.now + HISTORY * DAY)) as workspace:
        train(workspace)
        popular = train(workspace, {"retriever.name": "popular", "ranker.name": "none"}).id
        with Recommender(workspace, {"log_days": LOG_DAYS}) as recommender:
            arms = [Arm(name="own", model="own"), Arm(name="trained"), Arm(name="popular", model=popular)]
            experiments.start(workspace, "trial", arms, salt="end to end")
            client = WithOwn(recommender, workspace, run)
            week = Driver(run, client, step=3 * HOUR).advance(run.now + DAYS * DAY)
            experiments.stop(workspace)
        report, audited = experiments.report(workspace), audit(workspace)
        kept = served.requests(workspace, 0, run.now + DAY)

    counted, truth = recount(client.entered, week.events, run.now), week.truth.to_pandas().groupby("arm")
    true_seconds = truth.expected_watch_seconds.sum()
    lifts = {own.arm: own.lift for own in report.comparisons if own.metric == "watch_seconds_per_user"}
    rows, is_right = [], audited.values > 0 and not audited.mismatches
    for arm in report.arms:
        users, seconds, rate = counted[arm.name]
        is_right &= np.allclose([arm.users, arm.watch_seconds_per_user.value], [users, seconds], rtol=1e-9)
        is_right &= np.isclose(arm.click_rate.value, rate, rtol=0.01)
        lift = lifts.get(arm.name)
        rows.append(
            (
                arm.name,
                f"{arm.users} ({users})",
                f"{arm.watch_seconds_per_user.value:,.0f} ({seconds:,.0f})",
                f"{true_seconds[arm.name] / users:,.0f}",
                f"{arm.click_rate.value:.2%} ({rate:.2%})",
                interval(lift, "+.0%") if lift else "",
            )
        )
    print_table(
        rows, ("Arm", "Users (recount)", "Seconds a user (recount)", "Expected", "Click rate (recount)", "Lift")
    )
    print(*report.doubts, *report.conclusions, sep="\n")
    print(f"\n{client.calls:,} calls. The feature log still has {kept['arm'].to_pandas().value_counts().to_dict()}.")
    print(f"Audit: {audited.mismatches} mismatches in {audited.values:,} values.")
    print_cost()
    sys.exit(0 if is_right else 1)


if __name__ == "__main__":
    main()
