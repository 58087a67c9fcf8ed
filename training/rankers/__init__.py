"""Ranking by expected watch time. The first model listed is the default."""

from nextwatch.training.rankers.base import RankerModel
from nextwatch.training.rankers.lightgbm import LightGBMRanker
from nextwatch.training.rankers.youtube import YouTubeRanker

RANKERS: dict[str, type[RankerModel]] = {"youtube": YouTubeRanker, "lightgbm": LightGBMRanker}

__all__ = ["RANKERS", "RankerModel"]
