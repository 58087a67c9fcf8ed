"""The manual's examples run."""

import re
import shlex
import subprocess
import sys
import textwrap
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from nextwatch.store import applying
from nextwatch.store.features import registry

ROOT = Path(__file__).parents[1]


def examples(page, language="python"):
    blocks = re.findall(rf"^( *)```{language}\n(.*?)^\1```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    assert blocks, page
    return [textwrap.dedent(code) for _, code in blocks]


@pytest.fixture
def beside_site(trained, tmp_path, monkeypatch):
    (tmp_path / "site").symlink_to(trained.root)
    monkeypatch.chdir(tmp_path)


def test_the_declarations_apply(workspace):
    declarations = [*examples("README.md"), *examples("docs/features.md")[:-1], *examples("docs/models/content.md")]
    with (workspace.feature_repo / "features.py").open("a") as features:
        features.write("\n".join(["from nextwatch.store.declare import Mean", *declarations]))
    rated = {"video_id": ["v"], "rated_at": [datetime(2024, 3, 4, tzinfo=UTC)], "quality": [0.5]}
    pq.write_table(pa.table(rated), workspace.feature_repo / "quality.parquet")
    applying.apply(workspace)
    declared = {"likes_7d", "clicks_per_minute", "device_seconds", "best_rating", "quality"}
    assert declared <= registry.current(workspace.database).view_of.keys()


@pytest.mark.parametrize(
    "page",
    [
        *("features", "importing", "models/training", "models/evaluating", "models/choosing", "reference/simulator"),
        *("operating/serving", "operating/experiments", "operating/daily", "operating/bayesian", "operating/scaling"),
    ],
)
def test_the_programs_run(page, beside_site, tmp_path):
    (tmp_path / "logs").mkdir()
    with pa.output_stream(tmp_path / "logs/1.csv.gz") as log:
        log.write(b"user_id,video_id,timestamp,play_ms\nu1,v1,2024-03-04 08:00,9000\n")
    exec(examples(f"docs/{page}.md")[-1], {})


def test_the_readmes_steps_for_ones_own_data(site, tmp_path):
    pyarrow.csv.write_csv(site.videos.drop_columns("tags"), tmp_path / "videos.csv")
    pyarrow.csv.write_csv(site.users, tmp_path / "users.csv")
    pyarrow.csv.write_csv(site.events, tmp_path / "events.csv")
    steps = [shlex.split(line, comments=True) for line in examples("README.md", "sh")[1].splitlines()]
    for program, *arguments in steps:
        if program == "nextwatch" and "serve" not in arguments:
            command = [sys.executable, "-m", "nextwatch.cli", *arguments]
            result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
            assert result.returncode == 0, result.stderr
    assert re.match(r"Audit: 0 mismatches in [\d,]{3,} values of 1 requests", result.stdout)
