"""Fit on KuaiRand, by the same commands as in the README.

NEXTWATCH_DATA=FOLDER python benchmarks/real_data.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from nextwatch.training.metrics import label_metrics

DATA = Path(os.environ["NEXTWATCH_DATA"])
# KuaiRand's days are in UTC+8. Models see up to the end of 3 May, and are tested on 4 and 5 May.
FIRST_TEST_DAY, UNTIL = 20220504, "2022-05-04T00:00+08:00"


def nextwatch(workspace, *arguments):
    command = [sys.executable, "-m", "nextwatch.cli", "-C", workspace, *arguments, "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def load(workspace, format, **files):
    nextwatch(workspace, "init")
    for table, file in files.items():
        nextwatch(workspace, "import", table, file, "--format", format)


def kuairand(workspace):
    folder = DATA / "kuairand-pure"
    (log_file,) = folder.glob("log_standard_4_25*")
    videos, users = folder / "video_features_basic_pure.csv", folder / "user_features_pure.csv"
    load(workspace, "kuairand", events=log_file, videos=videos, users=users)

    log = pd.read_csv(log_file).assign(seconds=lambda rows: rows.play_time_ms / 1000)
    past, test = log[log.date < FIRST_TEST_DAY], log[log.date >= FIRST_TEST_DAY]
    test.drop(columns="seconds").to_csv(workspace / "test.csv", index=False)
    means = past.groupby("video_id").seconds.mean()
    predictions = {"video mean": test.video_id.map(means).fillna(past.seconds.mean()).to_numpy()}
    seconds = {}
    for ranker in ("youtube", "lightgbm"):
        start = time.perf_counter()
        model = nextwatch(workspace, "train", "--ranker", ranker, "--until", UNTIL)["model"]
        seconds[ranker] = time.perf_counter() - start
        out = workspace / "scored.parquet"
        nextwatch(workspace, "score", workspace / "test.csv", "--format", "kuairand", "--model", model, "--out", out)
        predictions[ranker] = pd.read_parquet(out).expected_watch_seconds.to_numpy()

    actual, clicked = test.seconds.to_numpy(), test.is_click.to_numpy()
    rows = {
        name: label_metrics(actual, predicted, clicked) | {"train_seconds": seconds.get(name, np.nan)}
        for name, predicted in predictions.items()
    }
    print(f"\nKuaiRand, {len(test):,} test rows\n{pd.DataFrame(rows).T.round(3)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        kuairand(Path(scratch))
