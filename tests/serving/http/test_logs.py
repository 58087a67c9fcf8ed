import json
import logging

from nextwatch.serving.http.logs import JsonLines, NoFloods
from nextwatch.store.errors import Unavailable


def record(error, line=1):
    try:
        raise error
    except Exception as raised:
        return logging.LogRecord("n", logging.ERROR, "f.py", line, "It\nfailed", (), (type(raised), raised, None))


def test_a_line_has_our_own_causes_and_not_a_librarys_which_may_quote_a_user():
    ours, theirs = (JsonLines().format(record(error)) for error in (Unavailable("Redis failed"), KeyError("user 7")))
    assert json.loads(ours)["cause"] == "Redis failed" and "\n" not in ours + theirs
    assert "user 7" not in theirs and json.loads(theirs)["error"] == "KeyError"
    assert json.loads(theirs)["stack"][0].endswith(" record")


def test_a_failure_that_repeats_is_told_once():
    records = [record(KeyError()), record(KeyError()), record(OSError()), record(KeyError(), line=2)]
    assert list(map(NoFloods().filter, records)) == [True, False, True, True]
