"""Writing files that a crash leaves whole or absent."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nextwatch.store.errors import needing_space


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft to write to. When the block ends, the draft is on disk as `path`."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with needing_space():
            path.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            sync(draft)
            draft.replace(path)
            sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    with atomic(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def remove_drafts(folder: Path) -> None:
    """Delete what writers that died have left. Callers make sure that none is at work."""
    for draft in folder.rglob("*.draft"):
        draft.unlink(missing_ok=True)


def remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
