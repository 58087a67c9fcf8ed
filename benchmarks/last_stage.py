"""What the channel cap, diversity, novelty and freshness cost in watch time, on a simulated site.

python benchmarks/last_stage.py
"""

import tempfile
from pathlib import Path

import numpy as np

from nextwatch.serving import Recommender
from nextwatch.simulator import SiteConfig, simulate
from nextwatch.store import applying, clock
from nextwatch.training import train

USERS, K = 300, 10
CHOICES = [
    {},
    *({"max_per_channel": cap} for cap in (3, 1)),
    *({name: weight} for name in ("diversity", "novelty", "freshness") for weight in (0.5, 2)),
]


def measure(workspace, site, users, choice):
    videos, now = {row["video_id"]: row for row in site.videos.to_pylist()}, clock.now()
    with Recommender(workspace, {"selection": {"max_per_channel": 0} | choice}) as recommender:
        pages = [recommender.recommend(user, K, explain=True).items for user in users]
    pairs = [(user, item.video_id) for user, page in zip(users, pages, strict=True) for item in page]
    channels = [[videos[item.video_id]["channel_id"] for item in page] for page in pages]
    known = [{videos[v]["channel_id"] for v in page[0].features["user_history:watched_ids"]} for page in pages]
    return (
        np.mean([item.expected_watch_seconds for page in pages for item in page]),
        site.site.truth(*map(list, zip(*pairs, strict=True)), now).expected_watch_seconds.mean(),
        np.mean([len(set(page)) for page in channels]),
        np.mean([channel not in own for page, own in zip(channels, known, strict=True) for channel in page]),
        np.mean([now - clock.to_micros(videos[video]["published_at"]) < 2 * clock.DAY for _, video in pairs]),
    )


def main():
    site = simulate(SiteConfig())
    with tempfile.TemporaryDirectory() as folder:
        workspace = applying.init(Path(folder) / "site")
        site.import_into(workspace)
        train(workspace)
        rows = [measure(workspace, site, site.users["user_id"].to_pylist()[:USERS], choice) for choice in CHOICES]
    print("| Setting | Predicted seconds | True seconds | Channels a page | From a new channel | Under 2 days old |")
    print("|---|---|---|---|---|---|")
    for choice, (predicted, true, channels, novel, fresh) in zip(CHOICES, rows, strict=True):
        setting = ", ".join(f"`{name} = {value}`" for name, value in choice.items()) or "None"
        times = [
            f"{seconds / plain - 1:+.1%}" if choice else f"{seconds:.0f} s"
            for seconds, plain in zip((predicted, true), rows[0], strict=False)
        ]
        print(f"| {setting} | {' | '.join(times)} | {channels:.1f} | {novel:.0%} | {fresh:.0%} |")


if __name__ == "__main__":
    main()
