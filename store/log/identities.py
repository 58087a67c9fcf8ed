"""Telling quickly that a batch of events is all new, which spares it a scan of the log."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nextwatch.store import duck, files
from nextwatch.store.log.pieces import Locator, Pieces

Prefixes = NDArray[np.uint64]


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
        self._sorted = {
            piece: self._sorted[piece] if piece in self._sorted else self._load(db, pieces, piece)
            for piece in (*pieces.files, *pieces.batches)
        }
        wanted = _prefixes(db, rows)
        return any(
            (known.take(known.searchsorted(wanted), mode="clip") == wanted).any() for known in self._sorted.values()
        )

    def _load(self, db: duck.Connection, pieces: Pieces, piece: Path | int) -> Prefixes:
        if isinstance(piece, int):
            db.register("batch", pieces.batches[piece].select(["_identity"]))
            return _prefixes(db, "batch")
        path = piece.with_suffix(".identities")
        if not path.exists():
            with files.atomic(path) as draft:
                draft.write_bytes(_prefixes(db, f"({Pieces([piece], {}).select(db, 'events')})").data)
        return np.asarray(np.memmap(path, "<u8", "r"))


def _prefixes(db: duck.Connection, rows: str) -> Prefixes:
    query = f"SELECT (_identity::UUID::UHUGEINT >> 64)::UBIGINT AS prefix FROM {rows}"
    return np.sort(np.asarray(db.sql(query).fetchnumpy()["prefix"], "<u8"))
