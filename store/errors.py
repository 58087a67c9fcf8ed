"""The one exception that users are meant to see."""


class NextwatchError(Exception):
    """A failure the user can mend. The message gives the cause and the remedy."""
