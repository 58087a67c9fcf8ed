"""The online store's own records: how far it has got, its vocabulary, and what changed lately."""

import json
import uuid
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from nextwatch.store.clock import BEGINNING
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.online.kv import Read
from nextwatch.store.specs import Spec

# No view's prefix, which is hexadecimal, starts like these keys.
HEAD_KEY = b"~head"
_TERMS_PER_RECORD = 1024
_UPDATES_REMEMBERED = 256


class Head(Spec):
    # Changes when the state is built from nothing, and so the vocabulary's codes with it.
    build: str = Field(default_factory=lambda: uuid.uuid4().hex)
    # Counts the updates since then.
    update: int = 0
    position: int = 0
    # When that commit was made, which tells this log from one restored to an earlier point and written again.
    stamp: int = BEGINNING
    # The latest time at which an applied row was received. The state answers for any later time.
    horizon: int = BEGINNING
    # The position of the last commit to the videos.
    catalogue: int = 0
    definitions: str = ""
    prefixes: tuple[str, ...] = ()
    terms: int = 0

    def record(self) -> tuple[bytes, bytes]:
        return HEAD_KEY, self.model_dump_json().encode()


def read_head(kv: Read) -> Head | None:
    (record,) = kv.get([HEAD_KEY])
    return _parse(record) if record else None


@lru_cache(maxsize=8)
def _parse(record: bytes) -> Head:
    return Head.model_validate_json(record)


def read_terms(kv: Read, head: Head, vocabulary: Vocabulary) -> None:
    """Add the terms that `vocabulary` does not have yet."""
    if len(vocabulary) < head.terms:
        records = kv.get([b"~terms%d" % start for start in _record_starts(len(vocabulary), head.terms)])
        vocabulary.add(term for record in records for term in json.loads(record))


def term_records(vocabulary: Vocabulary, stored: int) -> Iterator[tuple[bytes, bytes]]:
    """The records that hold the terms after the first `stored`."""
    if stored < len(vocabulary):
        for start in _record_starts(stored, len(vocabulary)):
            yield b"~terms%d" % start, json.dumps(vocabulary.terms(start, start + _TERMS_PER_RECORD)).encode()


def _record_starts(start: int, stop: int) -> range:
    return range(start - start % _TERMS_PER_RECORD, stop, _TERMS_PER_RECORD)


def change_record(update: int, owners: Sequence[NDArray[np.int32]]) -> tuple[bytes, bytes]:
    """From the codes of the changed owners of each stored view."""
    pairs = [np.column_stack([np.full(len(codes), view), codes]) for view, codes in enumerate(owners)]
    return _change_key(update), b"".join(pair.astype("<i4").tobytes() for pair in pairs)


def read_changes(kv: Read, after: int, upto: int) -> NDArray[np.int32] | None:
    """Rows of (a shared view's number, an owner's code) that these updates changed; None if that is forgotten."""
    if upto - after > _UPDATES_REMEMBERED:
        return None
    records = kv.get([_change_key(update) for update in range(after + 1, upto + 1)])
    return np.frombuffer(b"".join(records), "<i4").reshape(-1, 2)


def _change_key(update: int) -> bytes:
    return b"~changes%d" % (update % _UPDATES_REMEMBERED)
