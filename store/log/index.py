"""Finding which pieces of the log can hold an event or a playback, which spares a live write a scan of them all."""

from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from nextwatch.store import duck, files
from nextwatch.store.log.pieces import Pieces, read_segments

Hashes = NDArray[np.uint64]
Indexed = Literal["_identity", "playback_id"]

_HASH = {"_identity": "(_identity::UHUGEINT >> 64)::UBIGINT", "playback_id": "md5_number_lower(playback_id)"}
_SUFFIX = "-index"


class EventIndex:
    """Sorted 64-bit hashes of a column, piece by piece. Callers hold the write lock.

    A segment's are in a file beside it, which is made when first needed and mapped into memory.
    """

    def __init__(self) -> None:
        self._files: dict[Path, Hashes] = {}
        self._batches: dict[int, Hashes] = {}

    def narrow(self, db: duck.Connection, pieces: Pieces, column: Indexed, rows: str) -> Pieces:
        """Leave out pieces that have none of the values that these rows have in the column."""
        wanted = _hashes(db, column, rows)

        def has_any(known: Hashes) -> bool:
            return len(known) > 0 and bool((known.take(known.searchsorted(wanted), mode="clip") == wanted).any())

        self._files = {
            path: known for path, known in self._files.items() if path.with_suffix(".parquet") in pieces.files
        }
        paths = [path for path in pieces.files if has_any(self._of_file(db, path, column))]
        if column != "_identity":
            return Pieces(paths, pieces.batches)
        self._batches = {
            position: self._batches[position]
            if position in self._batches
            else _identities(batch["_identity"].to_pylist())
            for position, batch in pieces.batches.items()
        }
        return Pieces(paths, {at: batch for at, batch in pieces.batches.items() if has_any(self._batches[at])})

    def clear(self, folder: Path) -> None:
        self._files = {}
        for path in folder.glob(f"*/*{_SUFFIX}"):
            path.unlink()

    def _of_file(self, db: duck.Connection, segment: Path, column: Indexed) -> Hashes:
        path = segment.with_suffix(f".{column}{_SUFFIX}")
        if path not in self._files:
            if not path.exists():
                with files.atomic(path) as draft:
                    draft.write_bytes(_hashes(db, column, read_segments(segment)).data)
            self._files[path] = np.asarray(np.memmap(path, "<u8", "r")) if path.stat().st_size else np.empty(0, "<u8")
        return self._files[path]


def _hashes(db: duck.Connection, column: Indexed, rows: str) -> Hashes:
    query = f"SELECT {_HASH[column]} AS hash FROM {rows} WHERE {column} IS NOT NULL"
    return np.sort(np.asarray(db.execute(query).fetchnumpy()["hash"], "<u8"))


def _identities(uuids: list[str]) -> Hashes:
    """As `_hashes`, without the cost of a query for each batch of the inbox."""
    digits = "".join(uuid[:18] for uuid in uuids).replace("-", "")
    return np.sort(np.frombuffer(bytes.fromhex(digits), ">u8").astype(np.uint64))
