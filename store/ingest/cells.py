"""SQL that reads a cell as a value of its column. What cannot be read becomes NULL."""

from nextwatch.store import duck

# A spreadsheet would run a cell that starts like this, so a rejects file puts an apostrophe before it.
FORMULA = r"'*[=+\-@\t\r]"

_NO_ID = ("", r"\N", r"\\N")
_NO_TEXT = (*_NO_ID, "NULL", "NaN")
_NO_VALUE = (*_NO_TEXT, "null", "nan", "NaT", "None", "NA", "N/A", "n/a", "#N/A", "<NA>", "-")


def unguarded(cell: str) -> str:
    pattern = duck.text(f"^'({FORMULA})")
    return rf"regexp_replace({cell}, {pattern}, '\1')"


def trimmed(cell: str) -> str:
    # Comparing the ends first spares nearly every cell the regular expression.
    return rf"""CASE WHEN {cell} BETWEEN '!' AND '~' AND right({cell}, 1) BETWEEN '!' AND '~' THEN {cell}
                     ELSE regexp_replace({cell}, '^[\p{{Cc}}\pZ]+|[\p{{Cc}}\pZ]+$', '', 'g') END"""


def present(cell: str, column: str, kind: str, unknown: str | None) -> str:
    """A trimmed cell, or NULL if it stands for no value. A float's `.0` goes, so that 42.0 is 42."""
    words: tuple[str, ...] = _NO_TEXT if kind.startswith("VARCHAR") else _NO_VALUE
    if column in ("user_id", "video_id"):
        words = _NO_ID
    value = f"CASE WHEN NOT contains([{', '.join(map(duck.text, words))}], {cell}) THEN {cell} END"
    if column not in ("title", "query"):
        whole = rf"regexp_replace({cell}, '^(0|-?[1-9]\d{{0,14}})\.0$', '\1')"
        value = f"CASE WHEN suffix({cell}, '.0') THEN {whole} ELSE {value} END"
    return value if unknown is None else f"nullif({value}, {duck.text(unknown)})"


def own(cell: str, decimal_comma: bool) -> str:
    """A cell of one of the user's own columns, spelled alike whichever program wrote it."""
    text = cell
    if decimal_comma:
        text = rf"regexp_replace(regexp_replace({cell}, '^(-?\d+),0$', '\1'), '^(-?\d+),(\d+)$', '\1.\2')"
    return f"CASE WHEN {cell} IN ('True', 'TRUE', 'False', 'FALSE') THEN lower({cell}) ELSE {text} END"


def shows_decimal(cell: str, mark: str) -> str:
    """Whether `mark` can only be the decimal mark here, and not a separator of thousands."""
    pattern = rf"[{mark}](\d\d?|\d{{4,}})\s*$|(^0|\d{{4}}|[.,]\d{{3}})[{mark}]\d+\s*$"
    return f"CASE WHEN contains({cell}, '{mark}') THEN regexp_matches({cell}, '{pattern}') END"


def number(cell: str, decimal_comma: bool) -> str:
    """1,234 and 1.234 could each be two numbers, so only the one with the column's decimal mark is read."""
    other = "." if decimal_comma else ","
    return rf"""try_cast(CASE
        WHEN contains({cell}, '{other}') AND regexp_full_match({cell}, '[1-9]\d{{0,2}}[{other}]\d{{3}}')
            THEN NULL
        WHEN regexp_full_match({cell}, '[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d\d?)?') THEN {cell}
        WHEN regexp_full_match({cell}, '-?(\d+|\d{{1,3}}([.\pZ]\d{{3}})+),\d+')
            THEN replace(regexp_replace({cell}, '[.\pZ]', '', 'g'), ',', '.')
        WHEN regexp_full_match({cell}, '-?\d{{1,3}}([,\pZ]\d{{3}})+(\.\d+)?')
            THEN regexp_replace({cell}, '[,\pZ]', '', 'g') END AS DOUBLE)"""


def integer(cell: str) -> str:
    """The cast alone would round 1.5."""
    return rf"try_cast(regexp_extract({cell}, '^([+-]?\d+)([.,]00?)?$', 1) AS INTEGER)"


def tags(cell: str) -> str:
    """From JSON, from Python's ['a', 'b'], from PostgreSQL's {a,b}, or from a,b and a|b."""
    items = f"""coalesce(
        CASE WHEN {cell} ^@ '[' THEN try_cast(try_cast({cell} AS JSON) AS VARCHAR[]) END,
        CASE WHEN {cell}[1] || {cell}[-1] IN ('[]', '{{}}')
             THEN try_cast('[' || {cell}[2:-2] || ']' AS VARCHAR[]) END,
        regexp_split_to_array({cell}, '[,|]'))"""
    return f"list_filter(list_transform({items}, lambda t: nfc_normalize(trim(t))), lambda t: t <> '')"


def is_rounded(identifier: str) -> str:
    """An id like 1.23457E+15 has lost digits, and may now be someone else's."""
    return rf"""CASE WHEN contains({identifier}, '.') OR contains({identifier}, '+')
        THEN regexp_full_match({identifier}, '\d([.,]\d+)?[eE]\+\d\d|\d{{16,}}\.0') END"""


def is_nested(identifier: str) -> str:
    return f"CASE WHEN {identifier} ^@ '[' OR {identifier} ^@ '{{' THEN json_valid({identifier}) END"
