"""Ranking by expected watch time. The first model listed is the default."""

from nextwatch.training.rankers.base import RankerModel
from nextwatch.training.rankers.dcn import DCNRanker
from nextwatch.training.rankers.deepfm import DeepFMRanker
from nextwatch.training.rankers.fitting import Fitted, fit_ranker
from nextwatch.training.rankers.fm import FMRanker
from nextwatch.training.rankers.lightgbm import LightGBMRanker
from nextwatch.training.rankers.lr import LogisticRanker
from nextwatch.training.rankers.nfm import NFMRanker
from nextwatch.training.rankers.wide_deep import WideDeepRanker
from nextwatch.training.rankers.xdeepfm import XDeepFMRanker
from nextwatch.training.rankers.xnfm import XNFMRanker
from nextwatch.training.rankers.xnfm_sparse import XNFMSparseRanker
from nextwatch.training.rankers.youtube import YouTubeRanker

RANKERS: dict[str, type[RankerModel]] = {
    "youtube": YouTubeRanker,
    "lightgbm": LightGBMRanker,
    "lr": LogisticRanker,
    "fm": FMRanker,
    "nfm": NFMRanker,
    "xnfm": XNFMRanker,
    "xnfm_sparse": XNFMSparseRanker,
    "wide_deep": WideDeepRanker,
    "deepfm": DeepFMRanker,
    "dcn": DCNRanker,
    "xdeepfm": XDeepFMRanker,
}

__all__ = ["RANKERS", "Fitted", "RankerModel", "fit_ranker"]
