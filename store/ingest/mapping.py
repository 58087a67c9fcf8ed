"""Deciding which of the user's columns is which of ours."""

import re
import shlex
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from nextwatch.store.errors import NextwatchError
from nextwatch.store.ingest.formats import COMMON_NAMES, FORMATS, Layout
from nextwatch.store.ingest.options import ImportOptions
from nextwatch.store.tables import BOOKKEEPING, COLUMNS, ID_COLUMN, Table

NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9}

# What a rejects file adds before the original cells.
REJECT_COLUMNS = ("rejected_file", "rejected_line", "rejected_reason")

_PANDAS_INDEX = re.compile(r"Unnamed: 0|__index_level_\d+__")


def snake_case(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\W_]+", "_", spaced).strip("_").lower()


def lacks(source: str, column: str, header: Sequence[str]) -> str:
    return f"{source} has no column {column}. Its columns are: {', '.join(header) or 'none'}."


@dataclass(frozen=True)
class Rule:
    """One of our columns is theirs of this name."""

    theirs: str
    unit: str | None = None


class Mapping:
    """The format's rules and the user's, for one table."""

    def __init__(self, table: Table, options: ImportOptions) -> None:
        self.table = table
        self.options = options
        self.layout = self._layout()
        self.rules: dict[str, Rule] = {}
        self.event_names: dict[str, str] = {}
        for entry in self.layout.mapping.split():
            self._add(entry)
        self._format_rules = set(self.rules.values())
        for entry in options.mapping:
            self._add(entry)
        self._common = {ours: COMMON_NAMES.get(ours, "").split() for ours in COLUMNS[table]}
        if table in ID_COLUMN:
            self._common[ID_COLUMN[table]].append("id")
        self._names = {name for ours, names in self._common.items() for name in (ours, *names)}
        self._names |= {snake_case(rule.theirs) for rule in self.rules.values()}

    def recognises(self, name: str) -> bool:
        return snake_case(name) in self._names

    def resolve(self, header: Sequence[str], notes: list[str]) -> dict[str, list[int]]:
        """The places in the header of each column to store: several where its name is spelled twice."""
        theirs: dict[str, list[int]] = {}
        for place, name in enumerate(header):
            if _PANDAS_INDEX.fullmatch(name) or (place == 0 and not name):
                notes.append("left out the unnamed index column")
            elif name not in REJECT_COLUMNS and name not in BOOKKEEPING[self.table]:
                theirs.setdefault(snake_case(name) or f"column_{place + 1}", []).append(place)

        chosen = {ours: snake_case(rule.theirs) for ours, rule in self.rules.items()}
        chosen = {ours: name for ours, name in chosen.items() if name in theirs}
        for ours, names in self._common.items():
            free = theirs.keys() - chosen.values()
            found = [ours] if ours in free else [name for name in names if name in free]
            if ours in chosen or not found:
                continue
            if len(found) == 1:
                chosen[ours] = found[0]
            else:
                notes.append(f"{' or '.join(found)} could be {ours}: choose with --map {ours}=COLUMN")
        for name in [name for name in theirs if name not in chosen.values()]:
            kept = name
            while kept in chosen or (kept != name and kept in theirs):
                kept = f"original_{kept}"
            chosen[kept] = name

        for ours, name in chosen.items():
            written = header[theirs[name][0]]
            if ours != (written if ours in COLUMNS[self.table] else name):
                notes.append(f"read {written} as {ours}")
        if own := [ours for ours in chosen if ours not in COLUMNS[self.table]]:
            notes.append(f"kept as columns of your own: {', '.join(own)}")
        return {ours: theirs[name] for ours, name in chosen.items()}

    def each_alone(self, rows: Sequence[Any], notes: list[str]) -> list[Any]:
        """The rows with common names changed to ours, so that what a name means does not depend on other rows."""
        common = {ours: names for ours, names in self._common.items() if ours not in self.rules}

        @cache
        def renames(names: tuple[str, ...]) -> dict[str, str]:
            chosen = {names[places[0]]: ours for ours, places in self.resolve(names, notes).items()}
            return {name: ours for name, ours in chosen.items() if snake_case(name) in common.get(ours, ())}

        def renamed(row: Any) -> Any:
            changes = renames(tuple(map(str, row))) if isinstance(row, dict) else {}
            return {changes.get(name, name): value for name, value in row.items()} if changes else row

        return list(map(renamed, rows))

    def check_rules(self, header: Sequence[str], source: str) -> None:
        """Refuse a --map that names a column which is not there."""
        for ours, rule in self._unmet(header):
            if rule not in self._format_rules:
                raise NextwatchError(
                    f"{lacks(source, rule.theirs, header)} Name one of them in --map {ours}=COLUMN, "
                    f"or in --map {ours}=COLUMN:UNIT, where the units are {', '.join(NANOSECONDS)}."
                )

    def check_format(self, header: Sequence[str], source: str) -> None:
        """Refuse a file that is not the format's file for this table."""
        for _, rule in self._unmet(header):
            if rule in self._format_rules:
                raise NextwatchError(f"{lacks(source, rule.theirs, header)} {self._format_files()}")

    def unit(self, ours: str) -> str | None:
        return self.rules[ours].unit if ours in self.rules else None

    def _unmet(self, header: Sequence[str]) -> list[tuple[str, Rule]]:
        names = {snake_case(name) for name in header}
        return [(ours, rule) for ours, rule in self.rules.items() if snake_case(rule.theirs) not in names]

    def _layout(self) -> Layout:
        if self.options.format is None:
            return Layout("", "")
        if self.table not in FORMATS[self.options.format]:
            raise NextwatchError(f"There are no {self.table} in this format. {self._format_files()}")
        return FORMATS[self.options.format][self.table]

    def _format_files(self) -> str:
        layouts = FORMATS[str(self.options.format)].items()
        files = ", ".join(f"{layout.file} as {table}" for table, layout in layouts)
        return f"--format {self.options.format} reads {files}, and no other file."

    def _add(self, entry: str) -> None:
        ours, _, theirs = (part.strip() for part in entry.partition("="))
        event = ours.lower().startswith("event:")
        ours = ours.partition(":")[2].strip().lower() if event else snake_case(ours)
        if not ours or not theirs:
            raise NextwatchError(
                f"--map {shlex.quote(entry)} is not OURS=THEIRS. For example: --map video_id=clip, "
                "--map watch_seconds=play_ms:ms, --map event:watch=video_play."
            )
        name, _, unit = theirs.rpartition(":")
        if event:
            self.event_names[theirs.lower()] = ours
        elif not name or unit not in NANOSECONDS:
            self.rules[ours] = Rule(theirs)
        elif ours in COLUMNS[self.table] and ours.endswith(("_seconds", "_at", "timestamp")):
            self.rules[ours] = Rule(name, unit)
        else:
            raise NextwatchError(
                f"--map {shlex.quote(entry)}: {ours} is not a time or a duration of {self.table}. Leave out :{unit}."
            )
