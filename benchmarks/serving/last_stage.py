"""What the channel cap, diversity, novelty and freshness cost in watch time, on a simulated site.

python -m benchmarks.serving.last_stage
"""

import numpy as np

from benchmarks.harness import sites
from benchmarks.harness.options import Options
from benchmarks.harness.report import print_table
from nextwatch.serving import Recommender
from nextwatch.simulator import SiteConfig, simulate
from nextwatch.store import clock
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


def row(choice, figures, plain):
    predicted, true, channels, novel, fresh = figures
    setting = ", ".join(f"`{name} = {value}`" for name, value in choice.items()) or "None"
    times = [
        f"{seconds / base - 1:+.1%}" if choice else f"{seconds:.0f} s"
        for seconds, base in zip((predicted, true), plain[:2], strict=True)
    ]
    return setting, *times, f"{channels:.1f}", f"{novel:.0%}", f"{fresh:.0%}"


def main():
    Options(__doc__).parse_args()
    site = simulate(SiteConfig())
    with sites.workspace(site) as workspace:
        train(workspace)
        figures = [measure(workspace, site, site.users["user_id"].to_pylist()[:USERS], choice) for choice in CHOICES]
    print_table(
        [row(choice, own, figures[0]) for choice, own in zip(CHOICES, figures, strict=True)],
        ("Setting", "Predicted seconds", "True seconds", "Channels a page", "From a new channel", "Under 2 days old"),
    )


if __name__ == "__main__":
    main()
