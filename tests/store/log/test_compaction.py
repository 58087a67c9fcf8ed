import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from servers import wait_until

from nextwatch.store import duck, metadata
from nextwatch.store.ingest import import_rows
from nextwatch.store.log import compaction
from nextwatch.store.workspace import Workspace


def send(workspace, *numbers, **columns):
    rows = [{"user_id": n, "video_id": "v", "timestamp": 1_700_000_000 + n} | columns for n in numbers]
    return import_rows(workspace, "events", rows, live=True)


def users(workspace, upto=None):
    with duck.connect() as db:
        rows = workspace.log.scan(db, "events", upto or workspace.log.head())
        return [int(user) for (user,) in db.execute(f"SELECT user_id FROM {rows} ORDER BY timestamp").fetchall()]


def size(workspace, table):
    with workspace.database.connect() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


def test_every_position_reads_the_same_after_compaction_and_files_stay_few(workspace):
    for number in range(1, 17):
        send(workspace, number, **{f"own{number % 3}": "x"})
        workspace.log.compactor.run()
    assert size(workspace, metadata.inbox) == 0 and size(workspace, metadata.segments) <= 3
    reopened = Workspace(workspace.root)
    assert [users(reopened, upto) for upto in range(1, 17)] == [list(range(1, n + 1)) for n in range(1, 17)]


@pytest.mark.parametrize("columns", [{}, {"event_id": "e1"}])
def test_a_retry_counts_once_before_and_after_compaction_and_from_another_process(workspace, columns):
    assert send(workspace, 1, **columns).accepted == 1
    assert send(workspace, 1, **columns).duplicates == send(Workspace(workspace.root), 1, **columns).duplicates == 1
    workspace.log.compactor.run()
    assert send(workspace, 1, **columns).duplicates == send(Workspace(workspace.root), 1, **columns).duplicates == 1
    workspace.log.tidy()
    assert (send(workspace, 1, **columns).duplicates, users(workspace)) == (1, [1])


def test_readers_never_miss_or_double_a_row_while_two_processes_compact(workspace):
    done = threading.Event()

    def read():
        reader, reads = Workspace(workspace.root), 0
        while not done.is_set():
            head = reader.log.head()
            assert users(reader, head) == list(range(1, head + 1))
            reads += 1
        return reads

    def compact():
        other = Workspace(workspace.root)
        while not done.is_set():
            other.log.compactor.run()

    send(workspace, 1)
    with ThreadPoolExecutor(3) as pool:
        tasks = [pool.submit(task) for task in (read, compact, compact)]
        try:
            for number in range(2, 15):
                send(workspace, number)
        finally:
            done.set()
    reads, *_ = (task.result() for task in tasks)
    assert reads > 5
    assert size(workspace, metadata.segments) > 0


def test_a_full_inbox_is_compacted_without_being_asked(workspace, monkeypatch):
    monkeypatch.setattr(compaction, "_DUE_COMMITS", 3)
    send(workspace, 1), send(workspace, 2)
    assert size(workspace, metadata.inbox) == 2
    send(workspace, 3)
    wait_until(lambda: size(workspace, metadata.inbox) == 0)
    assert users(workspace) == [1, 2, 3]


def test_a_replaced_file_is_kept_for_running_queries_and_then_deleted(workspace):
    for number in (1, 2):
        send(workspace, number)
        workspace.log.compactor.run()
    files = list(workspace.data.glob("log/events/*.parquet"))
    assert len(files) == 2
    for file in workspace.data.glob("log/events/*"):
        os.utime(file, (0, 0))
    workspace.log.compactor.run()
    assert (sum(file.exists() for file in files), users(workspace)) == (1, [1, 2])
