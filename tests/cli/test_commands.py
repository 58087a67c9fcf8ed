import csv
import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nextwatch.cli import export
from nextwatch.cli.main import main
from nextwatch.store import clock
from nextwatch.store.ingest import import_rows


@pytest.fixture
def run(capsys, monkeypatch):
    """Run a command in this process, and return its exit status, standard output and standard error."""
    monkeypatch.delenv("NEXTWATCH_DEBUG", raising=False)
    monkeypatch.setattr("nextwatch.cli.output.show_progress", lambda: None)

    def run(workspace, *arguments):
        monkeypatch.setattr(sys, "argv", ["nextwatch", "-C", str(workspace), *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def ask(run):
    def ask(workspace, *arguments):
        status, out, err = run(workspace.root, *arguments, "--json")
        assert status == 0, err
        return json.loads(out)

    return ask


@pytest.mark.parametrize(
    "command",
    ["--help", "status", "import users users.csv --dry-run", "recommend u1", "audit", "evaluate --on later"],
)
def test_commands_that_do_not_train_load_neither_feast_nor_torch(trained, command, tmp_path):
    (tmp_path / "users.csv").write_text("user_id\nnew\n")
    import_rows(trained, "events", [{"user_id": "new", "video_id": "v1", "timestamp": clock.now() // clock.SECOND}])
    block = (
        "import sys; from nextwatch.cli.main import main\n"
        "try: main()\n"
        "finally: assert not sys.modules.keys() & {'feast', 'torch'}"
    )
    result = subprocess.run(
        [sys.executable, "-c", block, "-C", trained.root, *command.split()], capture_output=True, cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr


def test_import_counts_add_up_and_status_counts_ids_seen_only_in_events(workspace, ask, tmp_path):
    file = tmp_path / "log.csv"
    file.write_text("who,video_id,timestamp\n7,a,2024-03-04\n007,a,2024-03-04\n7,a,2024-03-04\n8,b,never\n")
    for arguments, expected in [(["--dry-run"], [2, 1, 1]), ([], [2, 1, 1]), ([], [0, 3, 1])]:
        report = ask(workspace, "import", "events", file, "--map", "user_id=who", *arguments)
        assert [report[count] for count in ("accepted", "duplicates", "rejected")] == expected
    status = ask(workspace, "status")
    assert [status[key] for key in ("events", "users", "videos", "model")] == [2, 2, 1, None]


def test_train_recommend_score_and_audit(imported, site, ask, run, tmp_path):
    trained = ask(imported, "train", "--retriever", "popular", "--ranker", "lightgbm", "--set", "ranker.max_trees=20")
    assert (trained["model"], trained["live"], ask(imported, "status")["model"]) == ("m1", True, "m1")
    assert ask(imported, "models", "show", "m1")["settings"]["ranker"]["max_trees"] == 20

    answer = ask(imported, "recommend", "u1", "-k", 3, "--explain", "--context", "surface=related")
    assert [item["features"]["request:surface"] for item in answer["items"]] == ["related"] * 3
    assert "expected seconds" in run(imported.root, "recommend", "u1")[1]

    everyone = tmp_path / "all.csv"
    ask(imported, "recommend", "--all", "-k", 2, "--out", everyone)
    rows = list(csv.DictReader(everyone.open()))
    assert [row["rank"] for row in rows] == ["1", "2"] * len(site.users)

    ask(imported, "score", everyone, "--out", tmp_path / "scored.parquet")
    scored = pq.read_table(tmp_path / "scored.parquet")
    assert scored["video_id"].to_pylist() == [row["video_id"] for row in rows]
    assert scored["expected_watch_seconds"].null_count == 0

    report = ask(imported, "audit")
    assert (report["requests"], report["mismatches"]) == (len(site.users) + 2, 0)


def test_the_audit_exits_with_1_on_a_mismatch(trained, ask, run):
    ask(trained, "recommend", "u1")
    (path,) = trained.data.glob("requests/*/*.parquet")
    logged = pq.ParquetFile(path).read()
    place = logged.column_names.index("user.user_clicks_30d")
    pq.write_table(logged.set_column(place, "user.user_clicks_30d", pa.array([-1])), path)
    status, out, _ = run(trained.root, "audit")
    assert status == 1 and "1 mismatches" in out and "user_activity:user_clicks_30d" in out


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["recommend", "u1"], "nextwatch train"),
        (["recommend"], "recommend --all --out FILE"),
        (["import", "events", "nowhere.csv"], "nowhere.csv"),
        (["train", "--until", "soon"], "2024-03-04"),
        (["train", "--set", "seed"], "KEY=VALUE"),
        (["score", "in.csv", "--out", "out.xlsx"], ".parquet"),
        (["models", "promote", "m9"], "models list"),
        (["init"], "Choose another folder"),
        (["models", "rollback"], "models promote ID"),
    ],
)
def test_a_failure_gives_its_remedy_and_no_traceback(workspace, run, arguments, remedy):
    status, out, err = run(workspace.root, *arguments, "--json")
    assert status == 1 and remedy in err and "Traceback" not in err
    assert remedy in json.loads(out)["error"]


def test_outside_a_workspace_it_says_how_to_make_one(run, tmp_path):
    assert "nextwatch init DIR" in run(tmp_path, "status")[2]


def test_text_stays_text_in_an_exported_sheet(tmp_path):
    export.write(pa.table({"id": ["=1+1", "@A1", "-2+3", "-aB_1", "007"], "n": [-1] * 5}), tmp_path / "out.csv")
    rows = list(csv.reader((tmp_path / "out.csv").open()))[1:]
    assert rows == [[text, "-1"] for text in ("'=1+1", "'@A1", "'-2+3", "-aB_1", "007")]


def test_the_demo_ends_with_recommendations_metrics_and_the_audit(run, tmp_path, site, monkeypatch):
    monkeypatch.setattr("nextwatch.simulator.SiteConfig", lambda: site.site.config)
    status, out, _ = run(tmp_path, "demo")
    assert status == 0 and (tmp_path / "nextwatch-demo").is_dir()
    for part in ("Up next, by model m1", "popular", "video mean", "simulated data", "Audit: 0 mismatches"):
        assert part in out


def test_erase_backup_restore_and_prune(trained, regular, ask, run, tmp_path):
    before = ask(trained, "status")
    assert ask(trained, "backup", tmp_path / "backup")["log_position"] == before["log_position"]
    assert ask(trained, "erase", regular, "nobody")["profile_rows"] == 1
    after = ask(trained, "status")
    assert (after["events"], after["users"]) == (before["events"], before["users"] - 1)
    assert "Erase and revoke them again" in run(tmp_path, "restore", tmp_path / "backup", tmp_path / "restored")[1]
    assert json.loads(run(tmp_path / "restored", "status", "--json")[1])["users"] == before["users"]
    assert ask(trained, "models", "prune", "--keep", 0)["models"] == []
