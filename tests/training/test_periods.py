import numpy as np
import pytest

from nextwatch.store.clock import DAY, HOUR
from nextwatch.training.periods import Periods
from nextwatch.training.settings import SplitSettings


def test_periods_follow_one_another_in_time():
    split = SplitSettings(retriever=0.5, validation=0.125, test=0.125)
    assert Periods.of(np.arange(16), split, 0, 99) == (8, 12, 14, 99)


def test_the_rankers_periods_begin_where_its_samples_do():
    split = SplitSettings(validation=0.125, test=0.125)
    assert Periods.of(np.arange(100), split, 84, 999) == (84, 96, 98, 999)


def starts(days, an_hour, /, **settings):
    """In days, for a log that has so many positives an hour."""
    split, end = SplitSettings(**settings), days * DAY
    times = np.arange(1, days * 24 * an_hour + 1) * (HOUR // an_hour) - 1
    return [round(start / DAY, 2) for start in Periods.of(times, split, 0, end).by_days(times, times[-1], split)]


@pytest.mark.parametrize(
    ("days", "an_hour", "settings", "expected"),
    [
        (100, 100, {"by": "days"}, [91, 98, 99, 100]),
        (100, 100, {"days": 5, "test_days": 0}, [94, 99, 100, 100]),
        # At 480 a day, 1,000 positives take 3 days and 10,000 take 21.
        (100, 20, {"by": "days"}, [73, 94, 97, 100]),
        # A quarter each is the most that is held out, and the first retriever keeps its share.
        (2, 50, {"by": "days"}, [0.4, 1.13, 1.5, 2]),
        (100, 100, {"test": 0.1}, [20, 83, 90, 100]),
        (100, 100, {}, [20, 98, 99, 100]),
        (100, 100, {"ample_positives": 24_000}, [88, 98, 99, 100]),
        (10, 100, {}, [2, 8.6, 9.3, 10]),
    ],
)
def test_periods_by_days(days, an_hour, settings, expected):
    assert starts(days, an_hour, **settings) == pytest.approx(expected, abs=0.011)


@pytest.mark.parametrize("by", ["auto", "days"])
def test_any_log_gives_periods_in_order(by):
    random = np.random.default_rng(0)
    for _ in range(300):
        times = np.sort(random.integers(0, random.choice([3, DAY, 90 * DAY]), random.integers(1, 40)))
        split = SplitSettings(by=by, held_out_positives=random.integers(4), test_days=random.integers(3))
        shown = times[: random.integers(1, len(times) + 1)]
        periods = Periods.of(times, split, 0, 91 * DAY).by_days(shown[::2], shown[-1], split)
        assert times[0] < periods.ranker and list(periods) == sorted(periods)
