"""nextwatch as it is used: import, train, and ask for each user's ten at today's clock.

python -m benchmarks.retrieval.ours SCRATCH SET SYSTEM SEED...

The system `both` is the default `train`, and `retrieval` is `--ranker none`. `retrieval@N` stops that after N rounds.
"""

import sys
from pathlib import Path

from benchmarks.harness import sites
from benchmarks.harness.timing import cpu_seconds
from benchmarks.retrieval import results, splits
from nextwatch.serving import Recommender
from nextwatch.store.ingest import import_rows
from nextwatch.store.workspace import Workspace
from nextwatch.training import train


def settings(system: str) -> dict:
    stages, _, rounds = system.partition("@")
    chosen = {} if stages == "both" else {"ranker.name": "none"}
    return chosen | ({"retriever.max_rounds": int(rounds)} if rounds else {})


def measure(workspace: Workspace, split: splits.Split, system: str, seed: int) -> dict:
    seconds = cpu_seconds(train, workspace, settings(system) | {"seed": seed})
    with Recommender(workspace) as recommender:
        answers = {user: recommender.recommend(user, splits.K) for user in split.target.user_id}
    lists = {user: [item.video_id for item in answer.items] for user, answer in answers.items()}
    return {"seconds": seconds, "ranks": split.ranks(lists)}


def main(scratch: Path, name: str, system: str, seeds: list[str]) -> None:
    split = splits.load(scratch, name, "test")
    with sites.workspace() as imported:
        import_rows(imported, "videos", split.videos)
        import_rows(imported, "events", split.past)
        for seed in seeds:
            with sites.copied(imported) as workspace:
                results.write(scratch, name, system, seed, measure(workspace, split, system, int(seed)))


if __name__ == "__main__":
    scratch, name, system, *seeds = sys.argv[1:]
    main(Path(scratch), name, system, seeds)
