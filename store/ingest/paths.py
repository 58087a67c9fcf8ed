"""Finding the files that a path stands for, and what can be told from the outside of one."""

import glob
import os
from pathlib import Path
from urllib.parse import unquote

from nextwatch.store.errors import NextwatchError

AnyPath = str | os.PathLike[str]


def files_at(path: AnyPath) -> list[Path]:
    given = Path(path).expanduser()
    if given.is_file():
        return [given]
    if given.is_dir():
        # Writers mark their own files, such as _SUCCESS and .part-0.crc, with the first character.
        inside = (file.relative_to(given) for file in given.rglob("*") if file.is_file())
        found = [given / file for file in inside if not any(part[0] in "._" for part in file.parts)]
    else:
        matches = map(Path, glob.glob(str(given), recursive=True))  # noqa: PTH207 (Path.glob takes no root)
        found = [file for match in matches if match.name[:1] != "_" for file in files_at(match)]
    if not found:
        raise NextwatchError(f"There is no file to read at {path}. Name a file, a folder or a pattern.")
    return sorted(found)


def is_parquet(file: Path) -> bool:
    try:
        with file.open("rb") as stream:
            return stream.read(4) == b"PAR1"
    except OSError as error:
        raise NextwatchError(f"{file} cannot be opened: {error.strerror}. Check its permissions.") from error


def partitions(file: Path) -> dict[str, str]:
    """The columns that Spark and Hive move out of a file, into folder names like `event=watch`."""
    pairs = (folder.split("=", 1) for folder in file.absolute().parent.parts if "=" in folder)
    return {name: unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for name, value in pairs}
