from collections import Counter

import numpy as np
import pytest
from helpers import videos

from nextwatch.serving import Recommender
from nextwatch.serving.selection import capped, diversified


@pytest.mark.parametrize(
    ("k", "cap", "expected"),
    [(4, 0, [0, 1, 2, 3]), (4, 2, [0, 1, 4, 5]), (5, 1, [0, 1, 4, 5, 6]), (9, 1, [0, 1, 2, 3, 4, 5, 6, 7])],
)
def test_the_cap_holds_while_other_channels_have_videos(k, cap, expected):
    assert capped(np.array([7, 7, 7, 7, -1, -1, 3, 3]), k, cap).tolist() == expected


@pytest.mark.parametrize(("weight", "expected"), [(0.4, [0, 1, 2, 3]), (0.6, [0, 2, 1, 3])])
def test_a_near_copy_gives_way_when_diversity_outweighs_its_lead(weight, expected):
    directions = np.array([[1, 0], [1, 0], [0, 1], [0, 1]], np.float32)
    assert diversified(np.array([2, 1.5, 1, 0]), directions, weight, 3).tolist() == expected


def test_each_weight_buys_its_quality_with_predicted_watch_time(trained, site, frozen_clock):
    catalogue = {row["video_id"]: row for row in site.videos.to_pylist()}
    users = [f"u{n}" for n in range(1, 21)]

    def measure(**weights):
        with Recommender(trained, {"selection": {"max_per_channel": 0} | weights}) as recommender:
            pages = [recommender.recommend(user, 8, explain=True) for user in users]
        channels = [[catalogue[video]["channel_id"] for video in videos(page)] for page in pages]
        histories = [page.items[0].features["user_history:watched_ids"] for page in pages]
        known = [{catalogue[video]["channel_id"] for video in history} for history in histories]
        return {
            "seconds": np.mean([item.score for page in pages for item in page.items]),
            "max_per_channel": -max(max(Counter(page).values()) for page in channels),
            "diversity": np.mean([len(set(page)) for page in channels]),
            "novelty": np.mean([c not in own for page, own in zip(channels, known, strict=True) for c in page]),
            "freshness": np.mean([catalogue[v]["published_at"].timestamp() for page in pages for v in videos(page)]),
        }

    plain = measure()
    for name, weight in {"max_per_channel": 1, "diversity": 5, "novelty": 5, "freshness": 5}.items():
        weighted = measure(**{name: weight})
        assert weighted[name] > plain[name] and weighted["seconds"] < plain["seconds"], name
