"""Erasing users, and keeping their requests out of the feature log afterwards."""

from nextwatch.store.erasure import Erased, erase
from nextwatch.store.erasure.requests import writing

__all__ = ["Erased", "erase", "writing"]
