"""SQL that reads a cell as a value of its column. What cannot be read becomes NULL."""

from nextwatch.store import duck

_NO_VALUE = "'', '\\N', '\\\\N'"
_NO_TYPED_VALUE = "'na', 'n/a', '#n/a', '<na>', 'nan', 'nat', 'none', 'null', '-'"

# A spreadsheet would run a cell that matches; a rejects file puts an apostrophe before it.
FORMULA = r"'*[=+\-@\t\r]"


def unguarded(cell: str) -> str:
    return rf"regexp_replace({cell}, {duck.text(f'^{chr(39)}({FORMULA})')}, '\1')"


def trimmed(cell: str) -> str:
    # Comparing the ends first spares nearly every cell the regular expression.
    return rf"""CASE WHEN {cell} BETWEEN '!' AND '~' AND right({cell}, 1) BETWEEN '!' AND '~' THEN {cell}
                     ELSE regexp_replace({cell}, '^[\s\pZ]+|[\s\pZ]+$', '', 'g') END"""


def present(cell: str, column: str, kind: str, unknown: str | None) -> str:
    """A trimmed cell, or NULL if it stands for no value. Floats' `.0` goes, so that 42.0 is 42."""
    words = _NO_VALUE if column in ("user_id", "video_id") else f"{_NO_VALUE}, 'NULL', 'NaN'"
    missing = f"{cell} IN ({words})"
    if not kind.startswith("VARCHAR"):
        missing += f" OR CASE WHEN strlen({cell}) < 5 THEN lower({cell}) IN ({_NO_TYPED_VALUE}) END"
    value = f"CASE WHEN {missing} THEN NULL ELSE {cell} END"
    if column not in ("title", "query"):
        value = rf"""CASE WHEN suffix({cell}, '.0') THEN regexp_replace({cell}, '^(0|-?[1-9]\d{{0,14}})\.0$', '\1')
                          ELSE {value} END"""
    return value if unknown is None else f"nullif({value}, {duck.text(unknown)})"


def own(cell: str, decimal_comma: bool) -> str:
    """A cell of one of the user's own columns, spelled alike whichever program wrote it."""
    text = rf"regexp_replace({cell}, '^(-?\d+),(\d+)$', '\1.\2')" if decimal_comma else cell
    text = rf"regexp_replace({text}, '^(-?\d+)\.0$', '\1')" if decimal_comma else text
    return f"CASE WHEN {cell} IN ('True', 'TRUE', 'False', 'FALSE') THEN lower({cell}) ELSE {text} END"


def number(cell: str, decimal_comma: bool) -> str:
    """1,234 could be either of two numbers, so it is read only in a file known to have decimal commas."""
    ambiguous = "false" if decimal_comma else rf"regexp_full_match({cell}, '-?[1-9]\d{{0,2}},\d{{3}}')"
    return rf"""try_cast(CASE
        WHEN regexp_full_match({cell}, '[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d\d?)?') THEN {cell}
        WHEN {ambiguous} THEN NULL
        WHEN regexp_full_match({cell}, '-?(\d+|\d{{1,3}}([.\pZ]\d{{3}})+),\d+')
            THEN replace(regexp_replace({cell}, '[.\pZ]', '', 'g'), ',', '.')
        WHEN regexp_full_match({cell}, '-?\d{{1,3}}([,\pZ]\d{{3}})+(\.\d+)?')
            THEN regexp_replace({cell}, '[,\pZ]', '', 'g') END AS DOUBLE)"""


def boolean(cell: str) -> str:
    return f"try_cast({cell} AS BOOLEAN)"


def tags(cell: str) -> str:
    """From JSON, from Python's ['a', 'b'], from PostgreSQL's {a,b}, or from a,b and a|b."""
    items = f"""coalesce(
        CASE WHEN {cell} ^@ '[' THEN try_cast(try_cast({cell} AS JSON) AS VARCHAR[]) END,
        CASE WHEN {cell}[1] || {cell}[-1] IN ('[]', '{{}}')
             THEN try_cast('[' || {cell}[2:-2] || ']' AS VARCHAR[]) END,
        regexp_split_to_array({cell}, '[,|]'))"""
    return f"list_filter(list_transform({items}, lambda tag: trim(tag)), lambda tag: tag <> '')"


def integer(cell: str) -> str:
    return rf"CASE WHEN regexp_full_match({cell}, '[+-]?\d+([.,]0+)?') THEN try_cast(replace({cell}, ',', '.') AS INTEGER) END"


def is_rounded(identifier: str) -> str:
    """An id like 1.23457E+15 has lost digits, and may now be someone else's."""
    return rf"""CASE WHEN contains({identifier}, '.') OR contains({identifier}, '+')
        THEN regexp_full_match({identifier}, '\d([.,]\d+)?[eE]\+\d\d|\d{{16,}}\.0') END"""
