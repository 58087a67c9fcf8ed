"""API keys, kept as hashes in `data/keys.json`, so that they are checked even while the database is down."""

import hashlib
import hmac
import secrets
from collections.abc import Iterable
from typing import Literal, get_args

from filelock import FileLock
from pydantic import BaseModel, TypeAdapter, ValidationError

from nextwatch.store import clock, files
from nextwatch.store.errors import NextwatchError, Unavailable
from nextwatch.store.workspace import Workspace

# Each role can also do what those before it can.
Role = Literal["read", "write", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)


class Key(BaseModel, frozen=True):
    """The secret is `nw_ID_RANDOM`. With 256 random bits it cannot be guessed, so a fast hash is enough."""

    id: str
    role: Role
    name: str
    sha256: str
    created_at: str
    revoked_at: str | None = None

    def allows(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


_FILE = TypeAdapter(list[Key])


class Keys:
    """A revoked key stays on file, so a workspace that has had keys goes on demanding them."""

    def __init__(self, workspace: Workspace) -> None:
        self._path = workspace.data / "keys.json"
        # Not the workspace's lock: a revocation must not wait for an import.
        self._lock = FileLock(workspace.data / "keys.lock")
        self._known: dict[str, Key] = {}
        self._version: tuple[int, int, int] | None = None

    def current(self) -> dict[str, Key]:
        """By id, oldest first. The file is read again whenever it has changed."""
        try:
            stat = self._path.stat()
        except FileNotFoundError:
            return {}
        if (version := (stat.st_ino, stat.st_mtime_ns, stat.st_size)) != self._version:
            try:
                self._known = {key.id: key for key in _FILE.validate_json(self._path.read_bytes())}
            except ValidationError as error:
                raise Unavailable("data/keys.json is damaged. Restore it, or delete it and create new keys.") from error
            self._version = version
        return self._known

    def create(self, role: Role, name: str = "") -> tuple[Key, str]:
        """The key and its secret, which is not kept."""
        key_id = secrets.token_hex(6)
        secret = f"nw_{key_id}_{secrets.token_hex(32)}"
        key = Key(id=key_id, role=role, name=name, sha256=_digest(secret), created_at=_now())
        with self._lock:
            self._save([*self.current().values(), key])
        return key, secret

    def revoke(self, key_id: str) -> Key:
        with self._lock:
            known = self.current()
            if key_id not in known:
                raise NextwatchError("There is no key with that id. `nextwatch keys list` shows them.")
            key = known[key_id].model_copy(update={"revoked_at": known[key_id].revoked_at or _now()})
            self._save((known | {key_id: key}).values())
        return key

    def _save(self, keys: Iterable[Key]) -> None:
        with files.atomic(self._path) as draft:
            draft.write_bytes(_FILE.dump_json(list(keys), indent=2))


def match(known: dict[str, Key], secret: str) -> Key | None:
    """The unrevoked key that this is the secret of."""
    key = known.get(secret.removeprefix("nw_").partition("_")[0])
    return key if key and hmac.compare_digest(key.sha256, _digest(secret)) and not key.revoked_at else None


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _now() -> str:
    return clock.to_iso_seconds(clock.now())
