"""Sharding by key, which is how both the join and materializing outgrow memory, and one machine.

Tasks read slices of the log and write each row to its key's shard. Other tasks then take a shard each. A task
has only files to read and write, so an engine can run it anywhere, and again if it dies.
"""

from nextwatch.store.shards.engines import Engine, EngineName, Local, RaySettings
from nextwatch.store.shards.sharding import Sharding

__all__ = ["Engine", "EngineName", "Local", "RaySettings", "Sharding"]
