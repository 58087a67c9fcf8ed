"""The `[serve]` section of the settings."""

from pydantic import Field

from nextwatch.store.settings import Settings

MAX_K = 1000
MAX_CANDIDATES = 10_000


class ServeSettings(Settings):
    # How many videos retrieval hands to the ranker.
    candidates: int = Field(500, ge=1, le=MAX_CANDIDATES)
