"""What test_cluster.py runs beside the cluster: python on_ray.py WORKSPACE. It prints what it found as JSON."""

import hashlib
import json
import os
import signal
import sys
from functools import partial
from pathlib import Path

import numpy as np
import ray

from nextwatch.store import duck
from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.features.columns import REQUEST_TIME
from nextwatch.store.features.fit import Fit
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.shards import Sharding
from nextwatch.store.workspace import Workspace

SECOND_NODE = int(os.environ["SECOND_NODE_PID"])


def noted(task, notes, name, fate):
    """Do the task, leave its files, and the first time die before saying so: alone, or with the second node."""
    result = task()
    with (notes / name).open("a") as file:
        file.write(ray.get_runtime_context().get_node_id() + "\n")
    if fate and len((notes / name).read_text().split()) == 1:
        if fate == "node":
            os.kill(SECOND_NODE, signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)
    return result


class Watched:
    """The engine, with a `fate` for the second task of some of its runs."""

    is_remote = True

    def __init__(self, engine, notes, fates):
        self.engine, self.notes, self.fates, self.runs = engine, notes, fates, 0
        notes.mkdir()

    @property
    def width(self):
        return self.engine.width

    def run(self, tasks):
        self.runs += 1
        return self.engine.run(
            partial(noted, task, self.notes, f"{self.runs}-{number}", number == 1 and self.fates.get(self.runs))
            for number, task in enumerate(tasks)
        )

    def attempts(self):
        return [path.read_text().split() for path in self.notes.iterdir()]


def digests(features):
    return {
        name: hashlib.sha256(
            repr(column.decode().tolist()).encode()
            if isinstance(column, Texts)
            else column.dtype.str.encode() + column.tobytes()
        ).hexdigest()
        for name, column in features.items()
    }


def refuse():
    raise NextwatchError("The disk is full.")


def main(folder):
    local = FeatureStore(Workspace(folder))
    definitions, log = local.definitions(), local.workspace.log
    plan = local.plan(definitions, [*definitions.service("ranking"), *definitions.service("retrieval")])
    with duck.connect() as db:
        events = duck.table(db, f"FROM {log.scan(db, 'events', log.head())} WHERE hash(_identity) % 10 = 0")
    keys = {name: columns.texts_from_arrow(events[name]) for name in ("user_id", "video_id")}
    past = keys | {REQUEST_TIME: np.asarray(events["timestamp"])}
    later = keys | {REQUEST_TIME: columns.times(log.newest().stamp + 1)}
    engine = Workspace(folder, engine="ray").sharding.engine

    def on_ray(name, fates):
        workspace, watched = Workspace(folder), Watched(engine, folder.parent / name, fates)
        workspace.sharding = Sharding(watched, 40_000_000, workspace.data)
        return FeatureStore(workspace), watched

    def online(store):
        store.materialize(rebuild=True)
        return digests(store.online.read(lambda snapshot: plan.run(later, snapshot, Fit())))

    found = {"local": digests(local.join(plan, past, Fit())), "local_online": online(local)}
    store, watched = on_ray("steady", {})
    found |= {"ray": digests(store.join(plan, past, Fit())), "ray_online": online(store), "steady": watched.attempts()}
    try:
        list(engine.run([refuse]))
    except NextwatchError as error:
        found["error"] = str(error)
    # Odd runs split the log, and even ones join shards. The first few are of the catalogue.
    store, watched = on_ray("killed", {9: "worker", 10: "worker", 12: "node"})
    found |= {"ray_killed": digests(store.join(plan, past, Fit())), "killed": watched.attempts()}
    print(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
