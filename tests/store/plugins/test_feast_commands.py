"""The real `feast` command on a workspace. Each call starts a process, which takes seconds."""

import subprocess
import sys
from pathlib import Path

import pytest
from helpers import HOUR, SECOND, Site, T, event

from nextwatch.store import applying
from nextwatch.store.errors import NextwatchError
from nextwatch.store.features import registry

ADDITION = """
likes = view("likes", events, by=video, like_count=Count(on="like"))
"""


def feast(workspace, *arguments):
    command = [Path(sys.executable).with_name("feast"), "-c", workspace.feature_repo, *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def append(workspace, text):
    with (workspace.feature_repo / "features.py").open("a") as file:
        file.write(text)


def test_a_feature_is_planned_applied_and_materialized(site):
    workspace = site.workspace
    site.add(event("like", T))
    append(workspace, ADDITION)
    assert "likes" in feast(workspace, "plan")
    assert "like_count" not in registry.current(workspace.database).view_of

    feast(workspace, "apply")
    assert workspace.online.head() is None
    feast(workspace, "materialize", "2020-01-01T00:00:00", "2020-01-02T00:00:00")
    assert workspace.online.head().position == 1

    site.add(event("like", T + SECOND))
    feast(workspace, "materialize-incremental", "2030-01-01T00:00:00")
    assert Site(workspace).value("likes:like_count", T + HOUR) == 2


def test_a_broken_repository_is_reported_by_cause_and_place(workspace):
    append(workspace, 'likes = view("likes", events, by=video, like_count=3)\n')
    with pytest.raises(NextwatchError, match=r"failed\. likes:like_count must be an aggregation.*features\.py"):
        applying.apply(workspace)
