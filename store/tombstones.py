"""What is remembered of erased users: enough to keep their past out, and no id."""

import hashlib
import secrets
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field

from nextwatch.store import clock, files

FILE = "erased.json"


class Erasure(NamedTuple):
    """When a user was last erased, and the commit that did it."""

    stamp: int
    position: int


def new_life(stamp: int) -> int:
    """The time from which an erased user's events are a new user's. Many clients round theirs down to a second."""
    return stamp // clock.SECOND * clock.SECOND


class Tombstones(BaseModel, frozen=True):
    """A file and not a table, so that the feature log can be written while the database is down."""

    salt: str = Field(default_factory=secrets.token_hex)
    users: dict[str, tuple[int, int]] = {}
    # By version of the definitions, the features of others that erasure has changed, last at `revised_at`.
    revised: dict[str, list[str]] = {}
    revised_at: int = 0

    def find(self, user_ids: Iterable[str | None]) -> dict[str, Erasure]:
        found = ((user, self.users.get(self._digest(user))) for user in user_ids if user is not None)
        return {user: Erasure(*erasure) for user, erasure in found if erasure}

    def adding(self, user_ids: Iterable[str], erasure: Erasure, revised: dict[str, list[str]]) -> "Tombstones":
        users = self.users | {self._digest(user): tuple(erasure) for user in user_ids}
        changes = {"revised": revised, "revised_at": erasure.position} if revised else {}
        return self.model_copy(update={"users": users} | changes)

    def save(self, data: Path) -> None:
        """Callers hold the write lock."""
        files.write(data / FILE, self.model_dump_json())

    def _digest(self, user_id: str) -> str:
        return hashlib.blake2b(user_id.encode(), key=self.salt.encode(), digest_size=16).hexdigest()


def load(data: Path) -> Tombstones:
    if not (path := data / FILE).exists():
        return Tombstones()
    status = path.stat()
    return _parse(path, (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=2)
def _parse(path: Path, version: object) -> Tombstones:
    return Tombstones.model_validate_json(path.read_bytes())
