"""The one exception that users are meant to see."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager


class NextwatchError(Exception):
    """A failure the user can mend. The message gives the cause and the remedy."""


class Unavailable(NextwatchError):
    """A server or a disk that nextwatch relies on failed, or is busy. The same call may succeed later."""


@contextmanager
def needing_space() -> Iterator[None]:
    """DuckDB, LMDB and pyarrow each have their own exception for a full disk, but all quote the system's words."""
    try:
        yield
    except Exception as error:
        is_full = any(os.strerror(number) in str(error) for number in (errno.ENOSPC, errno.EDQUOT))
        if is_full and not isinstance(error, NextwatchError):
            raise Unavailable("The disk is full. Free space for the workspace or the temporary folder.") from error
        raise


def lacking_extra(what: str, extra: str) -> NextwatchError:
    return NextwatchError(f"{what} needs the {extra} extra. In the checkout, run: pip install '.[{extra}]'")
