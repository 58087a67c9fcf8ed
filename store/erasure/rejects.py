"""Taking users out of the files of rejected rows."""

import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from nextwatch.store import files
from nextwatch.store.ingest.mapping import REJECT_COLUMNS, Mapping
from nextwatch.store.ingest.options import DEFAULTS
from nextwatch.store.tables import COLUMNS


def clear(folder: Path, user_ids: Sequence[str]) -> int:
    """These rows could not be read, so one goes if it names a user anywhere but in a column known to be another."""
    spellings = {spelling for user in user_ids for spelling in (user, json.dumps(user)[1:-1])}
    names_user = re.compile(rf"(?<![\w.-])({'|'.join(map(re.escape, spellings))})(\.0)?(?![\w.-])")
    paths = [path for path in folder.rglob("*.csv") if not path.relative_to(folder).parts[0].startswith("videos-")]
    return sum(_clear(path, names_user) for path in paths)


def _clear(path: Path, names_user: re.Pattern[str]) -> int:
    with _open(path, "r") as stream:
        ours = re.match(rf'"?{REJECT_COLUMNS[0]}"?(.)', stream.readline())
        stream.seek(0)
        delimiter = ours[1] if ours else ","
        header, *rows = list(csv.reader(stream, delimiter=delimiter)) or [[]]
    places = Mapping("events", DEFAULTS).resolve(header, [])
    others = {place for name in places.keys() & COLUMNS["events"].keys() - {"user_id"} for place in places[name]}
    if "user_id" not in places:
        others.clear()

    def is_theirs(row: list[str]) -> bool:
        skipped = (others if len(row) == len(header) else set()) | ({0, 1, 2} if ours else set())
        return any(names_user.search(cell) for place, cell in enumerate(row) if place not in skipped)

    kept = [row for row in rows if not is_theirs(row)]
    if len(kept) < len(rows):
        with files.atomic(path) as draft, _open(draft, "w") as stream:
            csv.writer(stream, delimiter=delimiter).writerows([header, *kept])
    return len(rows) - len(kept)


def _open(path: Path, mode: str) -> IO[str]:
    """Someone may have saved the file again, in any encoding."""
    return path.open(mode, encoding="utf-8-sig", errors="surrogateescape", newline="")
