"""What a user can say about how to read their data."""

from typing import Literal

from nextwatch.store.settings import Settings

DateOrder = Literal["day-first", "month-first"]


class ImportOptions(Settings):
    format: Literal["kuairand", "movielens"] | None = None
    # Each is OURS=THEIRS, OURS=THEIRS:UNIT or event:OURS=THEIRS. They override the format's.
    mapping: tuple[str, ...] = ()
    # For times written without a zone.
    timezone: str = "UTC"
    # For dates like 03/04/2024. Without it, other dates in the column must settle the order.
    date_order: DateOrder | None = None


DEFAULTS = ImportOptions()
