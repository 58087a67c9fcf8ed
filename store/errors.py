"""The one exception that users are meant to see."""


class NextwatchError(Exception):
    """A failure the user can mend. The message gives the cause and the remedy."""


class Unavailable(NextwatchError):
    """A server that nextwatch relies on did not answer. The same call may succeed later."""
