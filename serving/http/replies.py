"""What a call is answered with, and how a failure becomes an answer."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import ValidationError
from pydantic_core import to_json

from nextwatch.store.errors import NextwatchError, Unavailable

logger = logging.getLogger(__name__)

JSON = "application/json"

# A message can quote what it refuses, and that can be as long as a body.
_MESSAGE_CHARACTERS = 1000


@dataclass(slots=True)
class Reply:
    body: bytes
    status: int = 200
    media_type: str = JSON
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, value: Any, status: int = 200) -> Self:
        return cls(to_json(value, inf_nan_mode="null"), status)

    def all_headers(self) -> list[tuple[bytes, bytes]]:
        return [
            (b"content-type", self.media_type.encode()),
            (b"content-length", b"%d" % len(self.body)),
            (b"x-content-type-options", b"nosniff"),
            *((name.encode(), value.encode()) for name, value in self.headers.items()),
        ]


class Refusal(Exception):
    """A failure with its own status. The message gives the cause and the remedy."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status, message, headers)
        self.status, self.message, self.headers = status, message, headers or {}

    @classmethod
    def of(cls, error: Exception) -> Self:
        """What is the server's fault is also logged."""
        if isinstance(error, cls):
            return error
        if isinstance(error, Unavailable | OSError):
            logger.warning("A call failed for now", exc_info=error)
            return cls(503, str(error))
        if isinstance(error, NextwatchError):
            return cls(400, str(error))
        logger.error("A call failed unexpectedly", exc_info=error)
        return cls(500, "This was not expected. The server's log says where it happened.")

    @classmethod
    def of_body(cls, error: ValidationError) -> Self:
        problem = error.errors(include_input=False, include_url=False)[0]
        return cls(422, f"{'.'.join(map(str, ('body', *problem['loc'][:1])))}: {problem['msg']}")

    def reply(self) -> Reply:
        retry = {"retry-after": "1"} if self.status in (429, 503) else {}
        body = json.dumps({"error": self.message[:_MESSAGE_CHARACTERS]}).encode()
        return Reply(body, self.status, headers={**self.headers, **retry})
