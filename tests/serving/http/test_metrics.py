from prometheus_client import Histogram

from nextwatch.serving.http.metrics import _Timings


def test_timings_counted_in_bulk_are_what_the_library_counts_one_by_one(serving):
    seconds = [0, 0.5, 0.75, 1, 1, 64]
    ours, theirs = (kind("t", "", buckets=[0.5, 1, 2], registry=None) for kind in (_Timings, Histogram))
    ours.observe_all(seconds)
    for value in seconds:
        theirs.observe(value)
    counted = [[s.value for s in kind.collect()[0].samples if s.name != "t_created"] for kind in (ours, theirs)]
    assert counted == [[2, 5, 5, 6, 6, 67.25]] * 2
