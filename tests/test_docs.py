"""The manual's examples run, its links lead somewhere, and its reference agrees with the code."""

import re
import shlex
import subprocess
import sys
import textwrap
import tomllib
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import typer.main
from pydantic_core import to_jsonable_python

from nextwatch.cli.main import app
from nextwatch.serving.http.settings import HttpSettings
from nextwatch.serving.settings import ServeSettings
from nextwatch.store import applying
from nextwatch.store.connections import StoreSettings
from nextwatch.store.features import registry
from nextwatch.store.settings import Settings
from nextwatch.training.comparison.auto import AutoSettings
from nextwatch.training.rankers import RANKERS
from nextwatch.training.refreshing.settings import DailySettings
from nextwatch.training.retrievers import RETRIEVERS
from nextwatch.training.settings import TrainSettings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page, language="python"):
    blocks = re.findall(rf"^( *)```{language}\n(.*?)^\1```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    assert blocks, page
    return [textwrap.dedent(code) for _, code in blocks]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = target.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def rows(text):
    """The cells of the tables' rows that begin with code."""
    return [re.split(r"(?<!\\)\|", line)[1:-1] for line in text.splitlines() if line.startswith("| `")]


def code(cell):
    return re.findall("`([^`]+)`", cell)


def commands(group, prefix=""):
    for name, command in group.commands.items():
        yield from commands(command, f"{name} ") if hasattr(command, "commands") else [(prefix + name, command)]


def defaults(model, prefix):
    """Each dotted key and its default, which is None where there is none, or it is worked out."""
    for name, field in model.model_fields.items():
        if isinstance(field.default, Settings):
            yield from defaults(type(field.default), f"{prefix}{name}.")
        else:
            is_plain = not (field.is_required() or field.default_factory)
            yield prefix + name, to_jsonable_python(field.default) if is_plain else None


def literal(text):
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return None


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken, "\n".join(broken)


def test_the_readme_or_the_benchmarks_page_lists_every_page():
    assert set(PAGES[1:]) <= {
        target for page in ("README.md", "docs/benchmarks.md") for target, _ in links(ROOT / page)
    }


def test_the_reference_has_every_command_and_option_with_its_default():
    listed = {
        usage.strip(" `"): code(options) for usage, options, _ in rows(prose(ROOT / "docs/reference/commands.md"))
    }
    for name, command in commands(typer.main.get_command(app)):
        [usage] = [usage for usage in listed if f"{usage} ".startswith(f"{name} ")]
        written = dict(option.partition(" ")[::2] for option in listed.pop(usage))
        options = {each.opts[0]: each.default for each in command.params if each.opts[0].startswith("-")}
        assert written.keys() == options.keys() - {"--json"}, name
        assert all(written[flag] == str(default) for flag, default in options.items() if default), name
    assert not listed


def test_the_reference_has_every_setting_with_its_default():
    sections = [
        *[("store.", StoreSettings), ("train.", TrainSettings), ("daily.", DailySettings)],
        *[("serve.", ServeSettings), ("serve.http.", HttpSettings)],
        *[("train.retriever.", model) for model in RETRIEVERS.values()],
        *[("train.ranker.", model) for model in (*RANKERS.values(), AutoSettings)],
    ]
    actual = {}
    for prefix, model in sections:
        for key, default in defaults(model, prefix):
            actual.setdefault(key, []).append(default)
    for group in ("serve.http", "train.retriever", "train.ranker"):
        del actual[group]
    actual["train.ranker.among"] = [None]
    actual["train.retriever.name"], actual["train.ranker.name"] = [next(iter(RETRIEVERS))], [next(iter(RANKERS))]

    _, *parts = re.split(r"^## `\[(.*)\]`", prose(ROOT / "docs/reference/settings.md"), flags=re.MULTILINE)
    for section, text in zip(parts[::2], parts[1::2], strict=True):
        for keys, default, meaning in rows(text):
            # Where the models differ, the first one's default is in its column, and the others' in the next.
            values = [actual.pop(f"{section}.{key}") for key in code(keys)]
            assert list(map(literal, code(default))) == [first for first, *_ in values if first is not None], keys
            mentioned = [None, *map(literal, code(default + meaning))]
            assert all(value in mentioned for by_model in values for value in by_model), keys
    assert not actual


def test_the_declarations_apply(workspace):
    declarations = [*examples("README.md"), *examples("docs/features.md")[:-1], *examples("docs/models/content.md")]
    with (workspace.feature_repo / "features.py").open("a") as features:
        features.write("\n".join(declarations))
    rated = {"video_id": ["v"], "rated_at": [datetime(2024, 3, 4, tzinfo=UTC)], "quality": [0.5]}
    pq.write_table(pa.table(rated), workspace.feature_repo / "quality.parquet")
    applying.apply(workspace)
    declared = {"likes_7d", "clicks_per_minute", "device_seconds", "best_rating", "quality"}
    assert declared <= registry.current(workspace.database).view_of.keys()


@pytest.mark.parametrize(("page", "first"), [("features", -1), ("reference/python", 0), ("reference/simulator", 0)])
def test_the_programs_run(page, first, trained, tmp_path, monkeypatch):
    (tmp_path / "site").symlink_to(trained.root)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()
    with pa.output_stream(tmp_path / "logs/1.csv.gz") as log:
        log.write(b"user_id,video_id,timestamp,play_ms\nu1,v1,2024-03-04 08:00,9000\n")
    exec("\n".join(examples(f"docs/{page}.md")[first:]), {})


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
