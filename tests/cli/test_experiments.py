import json
from unittest import mock

import pytest
from helpers import watch
from typer.testing import CliRunner

from nextwatch.cli.main import app
from nextwatch.serving import audit
from nextwatch.store import census, clock, duck, served
from nextwatch.store.errors import NextwatchError
from nextwatch.store.experiments import entries

START = "experiment start e --arm a=live --arm b=m1"


def test_an_experiment_from_the_command_line(trained):
    def run(line):
        return CliRunner().invoke(app, ["-C", str(trained.root), *line.split()], catch_exceptions=False).stdout

    for options, cause in {
        "--set c.candidates=5": "no arm 'c'",
        "--set b=5": "needs an arm and a setting",
        "--set b.candidates=0": "serve.candidates",
        "--weight a=0": "arm.weight",
        "--traffic 20": "For 20%, give 0.2",
        "--arm a=m1": "Two arms have one name",
        "--arm c.d=m1": "cannot be a name",
    }.items():
        with pytest.raises(NextwatchError, match=cause):
            run(f"{START} {options}")

    started = json.loads(run(f"{START} --set b.selection.diversity=0.5 --weight a=3 --json"))
    assert [(arm["model"], arm["weight"], arm["settings"]) for arm in started["arms"]] == [
        ("m1", 3, {}),
        ("m1", 1, {"selection.diversity": 0.5}),
    ]
    arm = json.loads(run("recommend newcomer --json"))["arm"]
    watch(trained, "newcomer", ["v1", "v2"], 30)
    assert "selection.diversity = 0.5" in run("experiment stop --promote b")
    report = json.loads(run("experiment report --json"))
    assert {a["name"]: a["watch_seconds_per_user"]["value"] for a in report["arms"] if a["users"]} == {arm: 60}
    assert "too early to compare watch time" in run("experiment report e")
    assert "a=m1 b=m1" in run("experiment list")


def test_feeds_for_all_enter_nobody_and_are_no_served_rows_unless_they_are_shown(trained, tmp_path):
    def run(line):
        CliRunner().invoke(app, ["-C", str(trained.root), *line.split()], catch_exceptions=False)
        with duck.connect() as db:
            table = served.scan(db, trained, clock.BEGINNING, clock.NEVER)
            rows = duck.row(db, f"SELECT count(*), count(arm) FROM {table}") if table else None
        return len(entries.read(trained.database, "e", clock.NEVER)), rows

    run(START)
    with mock.patch.object(census, "user_ids", return_value=["u1", "u2", "u3"]):
        assert run(f"recommend --all -k 2 --out {tmp_path}/all.csv") == (0, None)
        assert run(f"recommend --all -k 2 --out {tmp_path}/all.csv --shown") == (3, (6, 6))
    assert served.requests(trained)["arm"].null_count == 3
    assert audit(trained).requests == 6
