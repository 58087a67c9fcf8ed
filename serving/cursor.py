"""Paging. A cursor holds a short hash of each video returned so far, so any worker can go on from it."""

import base64
import binascii

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.vocabulary import Texts

MAX_PAGED = 5000

_HASH = np.dtype("<u4")
_MARK = "c1"

Seen = NDArray[np.uint32]


def hashes(videos: Texts) -> Seen:
    return videos.vocabulary.hashes(videos.codes).astype(_HASH)


def parse(cursor: str | None) -> Seen:
    if cursor is None:
        return np.empty(0, _HASH)
    try:
        seen = np.frombuffer(base64.b64decode(cursor.removeprefix(_MARK), b"-_", validate=True), _HASH)
        if cursor.startswith(_MARK) and 0 < len(seen) < MAX_PAGED:
            return seen
    except (binascii.Error, ValueError):
        pass
    raise NextwatchError("cursor is not one that an earlier answer gave. Leave it out to start from the first page.")


def after(seen: Seen, returned: Texts) -> str | None:
    """None once the feed is as long as it can be."""
    seen = np.concatenate([seen, hashes(returned)])
    return _MARK + base64.urlsafe_b64encode(seen.data).decode() if len(seen) < MAX_PAGED else None
