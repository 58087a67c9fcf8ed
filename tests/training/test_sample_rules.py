import numpy as np
import pytest

from nextwatch.store.clock import DAY
from nextwatch.store.features import columns
from nextwatch.store.features.vocabulary import Texts
from nextwatch.training.samples import CLICKED, OUTCOMES, WEIGHT, Samples, spill
from nextwatch.training.samples.negatives import down_sampled
from nextwatch.training.samples.outcomes import share_arrived, with_outcomes
from nextwatch.training.settings import SampleSettings

ROWS, CONVERT = 200_000, OUTCOMES["convert"]
TEN_DAYS = Samples({columns.REQUEST_TIME: columns.times(np.arange(ROWS) * (10 * DAY // ROWS))})


@pytest.mark.parametrize(("recent_days", "first_and_last"), [(0, [10, 10]), (1, [9.9, 1])])
def test_down_sampling_keeps_every_positive_and_its_weights_restore_each_days_count(recent_days, first_and_last):
    rows = TEN_DAYS | {CLICKED: np.arange(ROWS) % 50 == 0, OUTCOMES["like"]: 1.0 * (np.arange(ROWS) % 50 == 1)}
    kept = down_sampled(rows, SampleSettings(keep_negatives=0.1, keep_recent_days=recent_days), 0)
    positive, weights = kept.numbers(CLICKED) | (kept.numbers(OUTCOMES["like"]) == 1), kept.numbers(WEIGHT)
    assert weights[positive].tolist() == [1] * (ROWS // 25)
    assert weights[~positive][[0, -1]] == pytest.approx(first_and_last, abs=0.02)
    assert np.bincount(kept.times // DAY, weights) == pytest.approx([ROWS / 10] * 10, rel=0.06)


def test_the_share_of_conversions_that_have_arrived_allows_for_rows_too_young_to_show_them():
    # A delay of 1 shows in one row of the four that could show it, and a delay of 3 in one of two.
    shares = share_arrived(np.array([4, 3, 2, 1, 0.5]), np.array([3, np.nan, 1, np.nan, np.nan]), 7)
    assert shares == pytest.approx([1, 1, 1 / 3, 1 / 3, 0])


@pytest.mark.parametrize(
    ("rule", "rate", "counted"), [("ignore", 0.75, 1), ("drop_open", 1, 0.5), ("keep_positives", 1, 0.75)]
)
def test_each_rule_for_late_conversions(rule, rate, counted):
    """One row in 25 converts, after 0 to 5 days. So half of those of the last five days have yet to."""
    delays = np.where(np.arange(ROWS) % 25 == 0, np.random.default_rng(0).uniform(0, 5, ROWS), np.nan)
    delays[TEN_DAYS.times + delays * DAY > 10 * DAY] = np.nan
    settings = SampleSettings(late_conversions=rule, conversion_days=5)
    labels = with_outcomes(TEN_DAYS | {CONVERT: delays}, settings, 10 * DAY, 0).numbers(CONVERT)
    assert (np.nanmean(labels) * 25, np.isfinite(labels).mean()) == pytest.approx((rate, counted), abs=0.02)


def test_pieces_join_on_disk_whatever_their_vocabularies_and_widths_and_leave_no_file(tmp_path):
    def part(tags, numbers):
        texts = Texts.of([tag for row in tags for tag in row])[np.arange(np.size(tags)).reshape(np.shape(tags))]
        return {"tags": texts, "list": np.array(numbers), "at": columns.times(7), "none": np.empty((len(tags), 0))}

    parts = [part([["a"], [None]], [[1.0], [2]]), part([["b", "a"]], [[3.0, 4]])]
    whole = spill.joined(parts, 3, tmp_path)
    assert whole["tags"].decode().tolist() == [[None, "a"], [None, None], ["b", "a"]]
    np.testing.assert_array_equal(whole["list"], [[np.nan, 1], [np.nan, 2], [3, 4]])
    assert (whole["at"].view(np.int64).tolist(), whole["none"].shape) == ([7, 7, 7], (3, 0))
    assert isinstance(whole["list"].base, np.memmap) and not list(tmp_path.iterdir())
