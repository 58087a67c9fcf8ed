import shutil
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from nextwatch.store import clock, duck
from nextwatch.store.workspace import Workspace


@pytest.fixture
def log(tmp_path):
    return Workspace.create(tmp_path).log


def append(log, user, condition="true"):
    with duck.connect() as db, log.writing() as commit:
        blank = log.scan(db, "users", 0)
        rows = (
            f"SELECT * EXCLUDE (_position) FROM {blank} UNION ALL BY NAME SELECT '{user}' AS user_id WHERE {condition}"
        )
        return log.append(db, commit, "users", rows, "test")


def users(log, upto, after=0):
    with duck.connect() as db:
        rows = db.sql(f"SELECT user_id FROM {log.scan(db, 'users', upto, after)} ORDER BY _position").fetchall()
    return [user for (user,) in rows]


def test_a_scan_holds_the_commits_in_its_range(log):
    for user in "abc":
        append(log, user)
    assert [users(log, 0), users(log, 2), users(log, 3, after=1)] == [[], ["a", "b"], ["b", "c"]]


def test_stamps_rise_when_the_clock_stands_still_or_steps_back(log):
    for now in 100, 100, 50, 200:
        with clock.replaced(lambda now=now: now):
            append(log, "a")
    assert [commit.committed_at for commit in log.commits()] == [100, 101, 102, 200]


def test_an_empty_or_failed_write_leaves_nothing(log, tmp_path):
    assert append(log, "a", "false") == 0
    with pytest.raises(duckdb.Error, match="broken"):
        append(log, "a", "error('broken')")
    assert log.head() == 0
    assert list(tmp_path.glob("data/log/users/*")) == []


def test_a_file_left_by_a_writer_that_died_does_not_count(log, tmp_path):
    append(log, "a")
    (file,) = tmp_path.glob("data/log/users/*")
    shutil.copy(file, file.with_stem(f"{2:012d}"))
    assert users(log, 2) == ["a"]
    append(log, "b")
    assert users(log, 2) == ["a", "b"]


def test_writers_take_turns(log):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda user: append(log, user), "abcdefgh"))
    assert log.head() == 8
    assert sorted(users(log, 8)) == list("abcdefgh")
