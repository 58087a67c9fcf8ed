"""How well content alone places movies that the model has never seen. Needs the extra `content`.

NEXTWATCH_DATA=FOLDER python -m benchmarks.retrieval.cold_start [--sets NAME...] [--seed N]

A fifth of the watched movies are left out of the catalogue and the log, and added after training. For each of their
watches, the user's vector at that time ranks all of those movies.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.harness import sites
from benchmarks.harness.options import Options
from benchmarks.harness.report import Row, interval, print_table
from benchmarks.retrieval import splits
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.ingest import import_rows
from nextwatch.store.workspace import Workspace
from nextwatch.training import train
from nextwatch.training.embedding import Embedder
from nextwatch.training.metrics import Estimate
from nextwatch.training.offline_model import USER_VECTOR, OfflineModel
from nextwatch.training.samples import Samples
from nextwatch.training.vectors import video_vectors


def add(workspace: Workspace, videos: pd.DataFrame, content: list[str]) -> None:
    import_rows(workspace, "videos", videos[["video_id", *content]].assign(received_at="1970-01-01"))
    if "title" in content:
        Embedder(workspace).catch_up()


def hits(workspace: Workspace, watches: pd.DataFrame) -> pd.Series:
    """Whether each watch's movie is among the best K of these movies. A tie at the edge counts by its chance."""
    movies, store = Texts.of(watches.video_id.tolist()), FeatureStore(workspace)
    vectors = np.stack(video_vectors(workspace).to_pandas().set_index("video_id").vector[movies.vocabulary.terms()])
    asked = {"user_id": Texts.of(watches.user_id.tolist()), "event_timestamp": watches.timestamp.to_numpy(columns.TIME)}
    model = OfflineModel(store, store.models.load(), workspace.log.head())
    scores = model.with_users(Samples(asked)).numbers(USER_VECTOR) @ vectors.T
    gaps = (scores - np.take_along_axis(scores, movies.codes[:, None], 1)).round(4)
    return pd.Series(((splits.K - (gaps > 0).sum(1)) / (gaps == 0).sum(1)).clip(0, 1), watches.video_id)


def measure(split: splits.Split, held: pd.Series, seed: int) -> Iterator[Row]:
    is_new, is_of_new = split.videos.video_id.isin(held), split.past.video_id.isin(held)
    yield "None: at random", *[f"{splits.K / len(held):.3f}"] * 2
    with sites.workspace() as base:
        import_rows(base, "events", split.past[~is_of_new])
        for name, content in (("Genres", ["tags"]), ("Titles", ["title"]), ("Both", ["title", "tags"])):
            if name == "Titles":
                add(base, split.videos[~is_new], content)
            with sites.copied(base) as workspace:
                if "tags" in content:
                    add(workspace, split.videos[~is_new], ["tags"])
                train(workspace, {"ranker.name": "none", "seed": seed})
                add(workspace, split.videos[is_new], content)
                found = hits(workspace, split.past[is_of_new])
            yield name, f"{found.mean():.3f}", interval(Estimate.of(found.groupby("video_id").mean().to_numpy()), ".3f")


def main() -> None:
    parser = Options(__doc__)
    parser.add_subset("--sets", splits.SETS)
    parser.add_number("--seed", 0)
    parser.add_scratch("the sets")
    options = parser.parse_args()
    for name in options.sets:
        split = splits.load(options.scratch, name, "test")
        held = split.past.video_id.drop_duplicates().sample(frac=0.2, random_state=options.seed)
        print(f"{name}: {len(held):,} new movies, with {split.past.video_id.isin(held).sum():,} watches\n")
        heads = "Content", "Recall@10 of their watches", "With every movie counting the same"
        print_table(measure(split, held, options.seed), heads)


if __name__ == "__main__":
    main()
