"""Text files as numbered records, in blocks of bounded size."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextwatch.store.errors import NextwatchError

# Python's csv module takes no longer cell, and raising that limit would raise it for the whole process.
MAX_LINE_CHARACTERS = 131_072

_BLOCK_CHARACTERS = 8_000_000
_HEADER_WITHIN_LINES = 30
_DELIMITERS = ",\t;|"
_RECORDS = pa.schema({"line": pa.int64(), "cells": pa.list_(pa.string()), "misquoted": pa.bool_()})


def _open_zip(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        if len(members) != 1:
            raise NextwatchError(f"{path} holds {len(members)} files. Unpack it and name those to import.")
        return archive.open(members[0])


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
}


@contextmanager
def opened(path: Path) -> Iterator[TextIO]:
    try:
        raw = _OPENERS.get(path.suffix.lower(), io.FileIO)(path)
        with io.TextIOWrapper(raw, encoding="utf-8-sig") as stream:
            yield stream
    except UnicodeDecodeError as error:
        raise NextwatchError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8') or as Parquet."
        ) from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise NextwatchError(f"{path} cannot be read: {error}. Copy or export it again.") from error


def first_lines(path: Path) -> list[str]:
    with opened(path) as stream:
        return [stream.readline(MAX_LINE_CHARACTERS) for _ in range(_HEADER_WITHIN_LINES)]


def find_header(lines: list[str], recognises: Callable[[str], bool]) -> tuple[int, str, list[str]]:
    """The line number, delimiter and names of the first line with the most names that we know."""
    readings = [
        (number, delimiter, [name.strip() for name in next(_reader([line], delimiter, strict=False))])
        for number, line in enumerate(lines, 1)
        for delimiter in _DELIMITERS
    ]

    def likeness(names: list[str]) -> tuple[int, int]:
        known = sum(map(recognises, names))
        return known, 0 if known else sum(map(bool, names))

    number, delimiter, names = max(readings, key=lambda reading: likeness(reading[2]))
    while names and not names[-1]:
        names.pop()
    return number, delimiter, names


def line_blocks(path: Path) -> Iterator[pa.Table]:
    """Tables of `line` and `text`."""
    with opened(path) as stream:
        first = 1
        while lines := _next_lines(stream, path, first):
            yield pa.table({"line": np.arange(first, first + len(lines)), "text": lines})
            first += len(lines)


def record_blocks(path: Path, delimiter: str, header_line: int) -> Iterator[pa.Table]:
    """One or more tables of `line`, where a record starts, `cells`, and `misquoted`.

    The only cell of a misquoted record is its line.
    """
    cell = f'("[^"{delimiter}]*"|[^"{delimiter}]*)'
    with opened(path) as stream:
        first = start = 1 + len(list(islice(stream, header_line)))
        while lines := _next_lines(stream, path, first):
            if pc.all(pc.match_substring_regex(lines, f"^{cell}([{delimiter}]{cell})*$")).as_py():
                # No quote hides a delimiter or a line break, and Arrow splits many times faster.
                cells = pc.split_pattern(pc.replace_substring(lines, '"', ""), delimiter)
                used = len(lines)
                yield _records(np.arange(first, first + used), cells, pa.repeat(False, used))
            else:
                pending = [line + "\n" for line in lines.to_pylist()]
                yield _gathered(_quoted_records(pending, stream, delimiter), first)
                used = len(pending)
            first += used
        if first == start:
            yield _RECORDS.empty_table()


def _records(*columns: Any) -> pa.Table:
    return pa.table(list(columns), schema=_RECORDS)


def _gathered(records: Iterator[tuple[int, list[str], bool]], first: int) -> pa.Table:
    # One flat list: with a list kept for each record, the garbage collector took most of the time.
    lines, flat, ends, flags = [], [], [0], []
    for index, cells, misquoted in records:
        lines.append(first + index)
        flat.extend(cells)
        ends.append(len(flat))
        flags.append(misquoted)
    return _records(lines, pa.ListArray.from_arrays(ends, pa.array(flat, pa.string())), flags)


def _next_lines(stream: TextIO, path: Path, first: int) -> pa.Array:
    block = stream.read(_BLOCK_CHARACTERS) + stream.readline(MAX_LINE_CHARACTERS + 1)
    lines = pc.split_pattern(pa.array([block.removesuffix("\n")] if block else [], pa.string()), "\n").flatten()
    too_long = pc.index(pc.greater(pc.utf8_length(lines), MAX_LINE_CHARACTERS), True).as_py()
    if too_long >= 0:
        raise NextwatchError(
            f"{path}, line {first + too_long} is longer than the limit of {MAX_LINE_CHARACTERS:,} "
            "characters. Write one row a line, and leave out very long cells."
        )
    return lines


def _reader(lines: Any, delimiter: str, strict: bool) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _quoted_records(lines: list[str], rest: TextIO, delimiter: str) -> Iterator[tuple[int, list[str], bool]]:
    """Each record with the index of its first line. One that runs past `lines` extends them from `rest`."""

    def feed(start: int) -> Iterator[str]:
        for index in count(start):
            if index == len(lines):
                if not (line := rest.readline()):
                    return
                lines.append(line)
            yield lines[index]

    start = 0
    while start < len(lines):
        base, reader = start, _reader(feed(start), delimiter, strict=True)
        try:
            while start < len(lines):
                yield start, next(reader), False
                start = base + reader.line_num
        except csv.Error:
            # An unclosed quote costs its own line only: the lines that it swallowed are read again.
            yield start, [lines[start].removesuffix("\n")], True
            start += 1
