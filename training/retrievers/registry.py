"""The retrievers by name. The first is the default."""

from nextwatch.training.retrievers.base import RetrieverModel
from nextwatch.training.retrievers.popular import Popular
from nextwatch.training.retrievers.two_tower import TwoTowerRetriever
from nextwatch.training.retrievers.youtube import YouTubeRetriever

RETRIEVERS: dict[str, type[RetrieverModel]] = {
    "youtube": YouTubeRetriever,
    "two_tower": TwoTowerRetriever,
    "popular": Popular,
}
