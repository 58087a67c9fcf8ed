"""The log: every row ever accepted, in numbered commits.

An import is a Parquet file of its own. Live rows go to an inbox in the metadata database, in the same
transaction as their commit, and are later compacted into Parquet.
"""

from nextwatch.store.log.commits import LIVE, Commit, Log
from nextwatch.store.log.views import LogView

__all__ = ["LIVE", "Commit", "Log", "LogView"]
