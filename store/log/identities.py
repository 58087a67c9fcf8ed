"""Telling quickly that a batch of events is all new, which spares it a scan of the log."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nextwatch.store import duck, files
from nextwatch.store.log.pieces import Locator, Pieces

Prefixes = NDArray[np.uint64]

_SUFFIX = ".identities"


class IdentityIndex:
    """The first 64 bits of every event's identity, sorted piece by piece. Callers hold the write lock.

    A segment's are in a file beside it, which is made when first needed and mapped into memory.
    """

    def __init__(self, locator: Locator) -> None:
        self._locator = locator
        self._sorted: dict[Path | int, Prefixes] = {}

    def may_have_any(self, db: duck.Connection, rows: str, upto: int) -> bool:
        """False only if the log has none of the `_identity` values of these rows."""
        pieces = self._locator.find("events", upto)
        names: list[Path | int] = [*pieces.files, *pieces.batches]
        self._sorted = {
            name: self._sorted[name] if name in self._sorted else self._load(db, pieces, name) for name in names
        }
        wanted = _prefixes(db, rows)
        return any(
            (known.take(known.searchsorted(wanted), mode="clip") == wanted).any() for known in self._sorted.values()
        )

    def clear(self, folder: Path) -> None:
        self._sorted = {}
        for path in folder.glob(f"*/*{_SUFFIX}"):
            path.unlink()

    def _load(self, db: duck.Connection, pieces: Pieces, piece: Path | int) -> Prefixes:
        if isinstance(piece, int):
            identities = pieces.batches[piece]["_identity"].to_pylist()
            digits = "".join(identity[:18] for identity in identities).replace("-", "")
            return np.sort(np.frombuffer(bytes.fromhex(digits), ">u8").astype(np.uint64))
        path = piece.with_suffix(_SUFFIX)
        if not path.exists():
            with files.atomic(path) as draft:
                draft.write_bytes(_prefixes(db, f"({Pieces([piece], {}).select(db, 'events')})").data)
        return np.asarray(np.memmap(path, "<u8", "r"))


def _prefixes(db: duck.Connection, rows: str) -> Prefixes:
    query = f"SELECT (_identity::UHUGEINT >> 64)::UBIGINT AS prefix FROM {rows}"
    return np.sort(np.asarray(db.execute(query).fetchnumpy()["prefix"], "<u8"))
