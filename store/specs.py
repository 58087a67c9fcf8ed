"""Plain data that is stored as JSON, and the short hash that names it."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel, ConfigDict


class Spec(BaseModel):
    """Its fields are a stored format: one that is added needs a default, and none can be renamed or removed."""

    model_config = ConfigDict(frozen=True, extra="forbid")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
