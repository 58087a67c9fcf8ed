"""nextwatch as it is used: import, train, and ask for each user's ten at today's clock.

python ours.py SCRATCH SET SYSTEM SEED...

The system `both` is the default `train`, and `retrieval` is `--ranker none`. `retrieval@N` stops that after N rounds.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import results
import splits

from nextwatch.serving import Recommender
from nextwatch.store import applying
from nextwatch.store.ingest import import_rows
from nextwatch.store.workspace import Workspace
from nextwatch.training import train


def settings(system: str) -> dict:
    stages, _, rounds = system.partition("@")
    chosen = {} if stages == "both" else {"ranker.name": "none"}
    return chosen | ({"retriever.max_rounds": int(rounds)} if rounds else {})


def main(scratch: Path, name: str, system: str, seeds: list[str]) -> None:
    split = splits.load(scratch, name, "test")
    with tempfile.TemporaryDirectory() as folder:
        imported = applying.init(Path(folder, "imported"))
        import_rows(imported, "videos", split.videos)
        import_rows(imported, "events", split.past)
        imported.database.dispose()
        for seed in seeds:
            workspace = Workspace(shutil.copytree(imported.root, Path(folder, seed)))
            start = time.process_time()
            train(workspace, settings(system) | {"seed": int(seed)})
            seconds = time.process_time() - start
            with Recommender(workspace) as recommender:
                answers = {user: recommender.recommend(user, splits.K) for user in split.target.user_id}
            lists = {user: [item.video_id for item in answer.items] for user, answer in answers.items()}
            results.write(scratch, name, system, seed, {"seconds": seconds, "ranks": split.ranks(lists)})


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:4], sys.argv[4:])
