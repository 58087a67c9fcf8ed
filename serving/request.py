"""A request, checked and in the form in which it is answered."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nextwatch.serving import cursor
from nextwatch.store.features.vocabulary import Texts


@dataclass(frozen=True)
class Request:
    """It is for videos like `seed`, or to rank the `given` ones, or with neither for the home feed."""

    user: str | None
    k: int
    explain: bool
    context: Mapping[str, Any]
    seed: str | None = None
    given: Texts | None = None
    language: str | None = None
    filters: Mapping[str, Any] | None = None
    seen: cursor.Seen = field(default_factory=lambda: cursor.parse(None))
