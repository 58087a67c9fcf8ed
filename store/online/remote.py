"""Redis as the key-value store, for servers on several hosts.

All state is in one hash, so that a read of several keys is atomic, and so that Redis, if it is allowed
to evict, can only evict everything. That is noticed, and the state is built again from the log.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from nextwatch.store.errors import Unavailable
from nextwatch.store.online.head import HEAD_KEY
from nextwatch.store.online.kv import StateMoved

_FIELDS_PER_COMMAND = 2000
_WRITE_TIMEOUT_SECONDS = 10
# A draft counts the writes that it has taken, which shows whether Redis lost any.
_FLUSHES = "~flushes"


class _Reading:
    """Redis has no snapshots, so each read brings the head along to show that nothing has moved."""

    def __init__(self, client: redis.Redis, name: str) -> None:
        self._client = client
        self._name = name
        self._head: bytes | None = None

    def get(self, keys: Sequence[bytes]) -> list[bytes]:
        head, *values = _get(self._client, self._name, [HEAD_KEY, *keys])
        if self._head not in (None, head):
            raise StateMoved
        self._head = head
        return values

    def items(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        return _items(self._client, self._name, prefix)


class _Writing:
    """Changes wait in memory for one MULTI. A state built from nothing goes to a draft that is then renamed."""

    def __init__(self, client: redis.Redis, name: str) -> None:
        self._client = client
        self._name = self._target = name
        self._changes: dict[bytes, bytes] = {}
        self._flushes = 0
        self._begun_from = client.hget(name, HEAD_KEY)

    def get(self, keys: Sequence[bytes]) -> list[bytes]:
        stored = _get(self._client, self._target, keys) if keys else []
        return [self._changes.get(key, value) for key, value in zip(keys, stored, strict=True)]

    def put(self, items: Iterable[tuple[bytes, bytes]]) -> None:
        self._changes.update(items)
        if self._target != self._name:
            self._flushes += 1
            self._flush(self._client.pipeline().hincrby(self._target, _FLUSHES))

    def items(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        stored = _items(self._client, self._target, prefix)
        yield from (item for item in stored if item[0] not in self._changes)
        yield from (item for item in self._changes.items() if item[0].startswith(prefix))

    def drop(self, prefix: bytes) -> None:
        if prefix:
            self.put([(key, b"") for key, _ in self.items(prefix)])
        else:
            self._target = f"{self._name}:draft"
            self._changes.clear()
            self._client.unlink(self._target)

    def commit(self) -> None:
        if self._target == self._name:
            with self._client.pipeline() as pipeline:
                # If Redis lost the state midway, or some of it, these changes must not make it pass for whole.
                pipeline.watch(self._name)
                if pipeline.hget(self._name, HEAD_KEY) != self._begun_from:
                    raise redis.WatchError("the state was lost during an update")
                pipeline.multi()
                self._flush(pipeline)
        elif self._client.hget(self._target, _FLUSHES) == b"%d" % self._flushes:
            self._client.rename(self._target, self._name)
        else:
            raise redis.WatchError("the state was lost while it was being built")

    def _flush(self, pipeline: Any) -> None:
        items = iter(self._changes.items())
        while chunk := dict(islice(items, _FIELDS_PER_COMMAND)):
            if kept := {key: value for key, value in chunk.items() if value}:
                pipeline.hset(self._target, mapping=kept)
            if len(kept) < len(chunk):
                pipeline.hdel(self._target, *(chunk.keys() - kept.keys()))
        pipeline.execute()
        self._changes.clear()


class Redis:
    def __init__(self, url: str, name: str, read_seconds: float) -> None:
        self._name = name
        self._reader = self._connect(url, read_seconds)
        self._client = self._connect(url, max(read_seconds, _WRITE_TIMEOUT_SECONDS))
        self.incarnation = ""

    @contextmanager
    def reading(self) -> Iterator[_Reading]:
        with _explained():
            yield _Reading(self._reader, self._name)

    @contextmanager
    def writing(self) -> Iterator[_Writing]:
        with _explained():
            writing = _Writing(self._client, self._name)
            yield writing
            writing.commit()

    @contextmanager
    def scrubbing(self) -> Iterator[Callable[[Sequence[bytes]], None]]:
        """Only a build that was cut short can have left anything."""

        def finish(written: Sequence[bytes]) -> None:
            self._client.unlink(f"{self._name}:draft")

        with _explained():
            yield finish

    def _connect(self, url: str, seconds: float) -> redis.Redis:
        # One more try replaces a connection that a restart has broken. A server that is slow gets none.
        retry = Retry(NoBackoff(), 1, (redis.ConnectionError,))
        timeouts = {"socket_timeout": seconds, "socket_connect_timeout": seconds}
        return redis.Redis.from_url(url, retry=retry, redis_connect_func=self._greet, **timeouts)

    def _greet(self, connection: Any) -> None:
        connection.on_connect()
        connection.send_command("INFO", "server")
        self.incarnation = str(connection.read_response()).partition("run_id:")[2][:40]


def _get(client: redis.Redis, name: str, keys: Sequence[bytes]) -> list[bytes]:
    values: Any = client.execute_command("HMGET", name, *keys)
    return [value or b"" for value in values]


def _items(client: redis.Redis, name: str, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
    items: Iterator[tuple[bytes, bytes]] = client.hscan_iter(name, prefix + b"*", _FIELDS_PER_COMMAND)
    return items


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise Unavailable(
            f"Redis failed ({error}). Check that it is running at the URL in `[store] online`."
        ) from error
