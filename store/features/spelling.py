"""Spelling a request's texts as importing spells the log's, so that they find what the log has."""

import re
import unicodedata

from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.columns import Column
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.tables import COLUMNS, MAX_ID_BYTES, Table

_WHOLE_FLOAT = re.compile(r"^(0|-?[1-9]\d{0,14})\.0$")
# Join keys that a request may give, and that the log has from the videos.
_LOOKED_UP = ("channel_id", "language")


def spelled(name: str, text: str, table: Table = "events") -> str | None:
    """As the column `name` of that table holds it."""
    if not text.isascii() and re.search("[\ud800-\udfff]", text):
        raise NextwatchError(f"{name} is not valid Unicode: it has half of a surrogate pair.")
    text, is_ours = text.strip(), name in COLUMNS[table] or name in _LOOKED_UP
    if name not in ("title", "query"):
        text = _WHOLE_FLOAT.sub(r"\1", text)
    if name == "language" or (not is_ours and text in ("True", "TRUE", "False", "FALSE")):
        text = text.lower()
    return (unicodedata.normalize("NFC", text) if is_ours and not name.endswith("_id") else text) or None


def respelled(name: str, column: Column) -> Column:
    if not isinstance(column, Texts):
        return column
    terms = column.vocabulary.terms()
    # Only a space or a point can make an id change, and ids come by the hundred.
    if name.endswith("_id") and not re.search(r"[\s.]", "".join(terms)):
        return column
    return Texts.of([*(spelled(name, term) for term in terms), None])[column.codes]


def as_id(name: str, value: str | int) -> str:
    text = None if value is None else spelled(name, str(value))
    if text is None or len(text.encode()) > MAX_ID_BYTES:
        raise NextwatchError(f"A {name} must have from 1 to {MAX_ID_BYTES} bytes.")
    return text
