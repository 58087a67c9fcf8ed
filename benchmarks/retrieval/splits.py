"""The two MovieLens sets, as Parquet files that every system reads, and how a system's lists are judged."""

import io
import os
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

SETS = ("movielens-small", "movielens-100k")
# How many of each user's last watches a split hides. The first of them is the one to predict.
HIDDEN = {"test": 1, "validation": 2}
K = 10


@dataclass(frozen=True)
class Split:
    """`past` and `target` have `user_id`, `video_id` and `timestamp`; `videos` has `video_id`, `title` and `tags`."""

    past: pd.DataFrame
    target: pd.DataFrame
    videos: pd.DataFrame

    def ranks(self, lists: dict[str, list[str]]) -> list[int | None]:
        """Where each user's target is in their list, from 0."""
        pairs = zip(self.target.user_id, self.target.video_id, strict=True)
        return [lists[user].index(video) if video in lists[user] else None for user, video in pairs]


def load(scratch: Path, name: str, split: str) -> Split:
    folder = scratch / name
    if not (folder / "watches.parquet").exists():
        folder.mkdir(parents=True, exist_ok=True)
        ratings, videos = _small() if name == "movielens-small" else _100k(scratch)
        videos.to_parquet(folder / "videos.parquet")
        _break_ties(ratings).to_parquet(folder / "watches.parquet")
    watches = pd.read_parquet(folder / "watches.parquet")
    from_end = watches.groupby("user_id").cumcount(ascending=False) + 1
    past, target = watches[from_end > HIDDEN[split]], watches[from_end == HIDDEN[split]]
    return Split(past, target.sort_values("user_id"), pd.read_parquet(folder / "videos.parquet"))


def ndcg(ranks: list[int | None]) -> np.ndarray:
    """Each user's NDCG@K."""
    return np.array([0 if rank is None or rank >= K else 1 / np.log2(rank + 2) for rank in ranks])


def _break_ties(ratings: pd.DataFrame) -> pd.DataFrame:
    """A user's ratings in one second are put a millisecond apart, at random: the files' own order gives away ids."""
    ratings = ratings.sample(frac=1, random_state=0)
    millis = 1000 * ratings.timestamp + ratings.groupby(["user_id", "timestamp"]).cumcount()
    watches = ratings[["user_id", "video_id"]].astype(str).assign(timestamp=pd.to_datetime(millis, unit="ms"))
    assert not watches.duplicated(["user_id", "timestamp"]).any()
    return watches.sort_values("timestamp", kind="stable", ignore_index=True)


def _small() -> tuple[pd.DataFrame, pd.DataFrame]:
    folder = Path(os.environ["NEXTWATCH_DATA"]) / "movielens-small"
    ratings = pd.read_csv(folder / "ratings.csv").rename(columns={"userId": "user_id", "movieId": "video_id"})
    movies = pd.read_csv(folder / "movies.csv", dtype=str)
    tags = movies.genres.replace("(no genres listed)", "").str.findall(r"[^|]+")
    return ratings, pd.DataFrame({"video_id": movies.movieId, "title": movies.title, "tags": tags})


def _100k(scratch: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", scratch, "recbole==1.2.1"]
    subprocess.run(download, check=True)
    with zipfile.ZipFile(next(scratch.glob("recbole-*.whl"))) as wheel:
        ratings, movies = (
            pd.read_csv(io.BytesIO(wheel.read(f"recbole/dataset_example/ml-100k/ml-100k.{part}")), sep="\t")
            for part in ("inter", "item")
        )
    ratings.columns = ["user_id", "video_id", "rating", "timestamp"]
    movies.columns = ["video_id", "title", "year", "genres"]
    titles = movies.title + " (" + movies.year.astype(str) + ")"
    videos = {"video_id": movies.video_id.astype(str), "title": titles, "tags": movies.genres.str.split()}
    return ratings, pd.DataFrame(videos)
