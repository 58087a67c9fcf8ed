import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_package_is_listed_for_the_wheel():
    setup = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    folders = {path.parent for top in setup["package-dir"].values() for path in (ROOT / top).rglob("*.py")}
    assert {".".join(["nextwatch", *folder.relative_to(ROOT).parts]) for folder in folders} == set(setup["packages"])
