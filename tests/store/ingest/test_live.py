from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import wait_until

from nextwatch.store.errors import NextwatchError, Unavailable
from nextwatch.store.ingest import LiveWriter
from nextwatch.store.workspace import Workspace


def row(user, **columns):
    return {"user_id": user, "video_id": "v", "timestamp": 1_700_000_000} | columns


def together(workspace, batches):
    """Write the batches from as many threads, all waiting for one commit. Returns their futures."""
    writer = LiveWriter(workspace)
    with ThreadPoolExecutor(len(batches)) as pool, writer._turn:
        futures = []
        for batch in batches:
            futures.append(pool.submit(writer.write, "events", batch))
            wait_until(lambda: len(writer._waiting) == len(futures))
    return futures


def test_batches_that_share_a_commit_each_get_their_own_counts_and_row_numbers(workspace):
    batches = [[row("a"), row("b")], [row("c"), row("a"), row("d", timestamp="never")], []]
    reports = [future.result() for future in together(workspace, batches)]
    assert [(r.accepted, r.duplicates, [e.line for e in r.errors]) for r in reports] == [
        (2, 0, []),
        (1, 1, [2]),
        (0, 0, []),
    ]
    assert workspace.log.head() == 1


def test_one_callers_mistake_does_not_fail_another(workspace):
    too_wide = [row("a") | {f"column{n}": n for n in range(300)}]
    bad, good = together(workspace, [too_wide, [row("b")]])
    assert good.result().accepted == 1
    with pytest.raises(NextwatchError, match="more than 256 columns"):
        bad.result()


def test_an_oversized_batch_is_refused(workspace):
    with pytest.raises(NextwatchError, match="at most 10,000 rows"):
        LiveWriter(workspace).write("events", [row("a")] * 10_001)


def test_a_batch_is_read_the_same_whatever_waits_beside_it(workspace):
    ours, theirs = [row("a", watch_seconds=9)], [row("b", watch_time=40)]
    assert [future.result().accepted for future in together(workspace, [ours, theirs])] == [1, 1]
    assert LiveWriter(workspace).write("events", theirs).duplicates == 1
    assert workspace.log.head() == 1


def test_a_row_is_read_the_same_whatever_is_in_its_batch(workspace):
    rows = [row("a", watch_seconds=9), row("b", watch_time=40), row("c", watch_seconds=1, watch_time=2)]
    writer = LiveWriter(workspace)
    assert writer.write("events", rows).accepted == 3
    assert [writer.write("events", [alone]).duplicates for alone in rows] == [1, 1, 1]


def test_a_write_does_not_wait_for_long_work_without_bound(tmp_path):
    Workspace.create(tmp_path)
    (tmp_path / "nextwatch.toml").write_text("[store]\nwrite_timeout_seconds = 0.05")
    workspace = Workspace(tmp_path)
    writer = LiveWriter(workspace)
    with ThreadPoolExecutor(1) as pool, workspace.lock, pytest.raises(Unavailable, match="busy"):
        pool.submit(writer.write, "events", [row("a")]).result()
    assert writer.write("events", [row("a")]).accepted == 1
