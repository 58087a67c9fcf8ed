"""Erasing users from everything that a workspace holds.

`reach` says what goes. `segments`, `requests` and `rejects` each clear one kind of file, and `running` runs the whole.
"""

from nextwatch.store.erasure.running import Erased, erase, finish

__all__ = ["Erased", "erase", "finish"]
