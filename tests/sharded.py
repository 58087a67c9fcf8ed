"""Sharding for data that would not call for it."""

import pickle

from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.shards import Sharding
from nextwatch.store.workspace import Workspace


class Unsteady:
    """It treats tasks as a cluster may: they and their results travel as bytes, and the first is run twice."""

    is_remote = True
    width = 3

    def run(self, tasks):
        for number, task in enumerate(map(pickle.dumps, tasks)):
            if not number:
                pickle.loads(task)()
            yield pickle.loads(pickle.dumps(pickle.loads(task)()))


def in_shards(folder, memory, engine=None):
    workspace = Workspace(folder)
    workspace.sharding = Sharding(engine or Unsteady(), memory, workspace.data)
    return FeatureStore(workspace)


def whole(blocks):
    blocks = [(block, place.stop - place.start) for place, block in blocks]
    return {
        name: columns.concatenate([columns.broadcast(block[name], rows) for block, rows in blocks])
        for name in blocks[0][0]
    }
