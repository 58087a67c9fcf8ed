"""Python and Feast calls, in a process that has already imported them."""

import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from benchmarks.harness import timing
from benchmarks.width.sites import Site


class Caller:
    """What the calls share. Each part is opened by the first call that needs it."""

    def __init__(self, site: Site, stack: ExitStack) -> None:
        self.site, self.stack = site, stack

    @cached_property
    def workspace(self):
        from nextwatch.store.workspace import Workspace

        return Workspace(self.site.folder / "site")

    @cached_property
    def recommender(self):
        from nextwatch.serving import Recommender

        return self.stack.enter_context(Recommender(self.workspace))

    @cached_property
    def feast(self):
        from feast import FeatureStore

        return FeatureStore(str(self.workspace.root / "feature_repo"))

    @cached_property
    def ranking(self):
        """Asking for it reads the registry again, which takes longer than a lookup."""
        return self.feast.get_feature_service("ranking")

    def write(self, count: int) -> None:
        from nextwatch.store.ingest import import_rows

        assert import_rows(self.workspace, "events", self.site.watches(count), live=True).accepted == count

    def push(self, count: int) -> None:
        import pandas as pd

        self.feast.push("events", pd.DataFrame(self.site.watches(count)))

    def online(self, count: int) -> None:
        rows = [{"user_id": self.site.user(), "video_id": video} for video in self.site.candidates()[:count]]
        self.feast.get_online_features(self.ranking, rows).to_dict()

    def historical(self, count: int) -> None:
        import pandas as pd

        rows = pd.read_parquet(self.site.folder / "rows.parquet").rename(columns={"timestamp": "event_timestamp"})
        assert len(self.feast.get_historical_features(rows.tail(count), self.ranking).to_df()) == count


# The call, and how many times it is timed after a first that is not.
Call = tuple[Callable[[Caller], object], int]

WITHOUT_A_MODEL: dict[str, Call] = {
    "get_online_features, 1 row": (lambda caller: caller.online(1), 20),
    "get_online_features, 500 rows": (lambda caller: caller.online(500), 10),
    "get_historical_features, 1 row": (lambda caller: caller.historical(1), 1),
    "get_historical_features, 10,000 rows": (lambda caller: caller.historical(10_000), 1),
    "push, 1,000 rows": (lambda caller: caller.push(1000), 2),
    "import_rows, 1 row": (lambda caller: caller.write(1), 3),
    "import_rows, 1,000 rows": (lambda caller: caller.write(1000), 2),
}
WITH_A_MODEL: dict[str, Call] = {
    "Recommender.recommend": (lambda caller: caller.recommender.recommend(caller.site.user()), 20),
    "Recommender.related": (lambda caller: caller.recommender.related(caller.site.video()), 20),
    "Recommender.rank": (lambda caller: caller.recommender.rank(caller.site.user(), caller.site.candidates()), 20),
}
CALLS = WITHOUT_A_MODEL | WITH_A_MODEL


def measure(site: Site, works: Iterable[str]) -> None:
    with ExitStack() as stack:
        caller = Caller(site, stack)
        for work in works:
            call, times = CALLS[work]
            call(caller)
            timing.settle()
            # This starts the peak again from what is resident now.
            Path("/proc/self/clear_refs").write_text("5")
            start = time.process_time()
            for _ in range(times):
                call(caller)
            site.record(work, (time.process_time() - start) / times, timing.peak_bytes())
