"""Comparing two models on the same rows, which neither has learned from."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from nextwatch.store import clock, duck
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features.history import History
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.models.bundle import Bundle
from nextwatch.store.models.cards import Card
from nextwatch.store.runs import Gap
from nextwatch.training import metrics
from nextwatch.training.candidates import Replay
from nextwatch.training.cards import HeldOut, figure
from nextwatch.training.dataset import open_source
from nextwatch.training.evaluation import held_out, lists
from nextwatch.training.metrics import Measured
from nextwatch.training.offline_model import OfflineModel, present
from nextwatch.training.ranking import LABEL
from nextwatch.training.refreshing.settings import DailySettings
from nextwatch.training.samples import CLICKED, SECONDS, Samples
from nextwatch.training.scorecard import MEASURES
from nextwatch.training.settings import TrainSettings

_IMPRESSIONS, _WATCHES, _REORDERED_WATCHES = 200_000, 5000, 1000
_RETRIEVED, _PAGE = 100, 10


class Recent:
    """The samples before `stop`, whoever served them: every watch, and the `shown` rows of the last days."""

    def __init__(self, store: FeatureStore, options: DailySettings, stop: int) -> None:
        self.store, self.stop, self._options = store, stop, options
        self.position, self.until = present(store.workspace.log)
        given = {"samples.source": "all", "samples.before": clock.to_datetime(stop)}
        self.rules = rules = TrainSettings.parse(store.workspace.settings("train", given)).samples
        definitions, past = store.definitions(), History(duck.connect(), store.workspace.log, self.position)
        source = open_source(store.workspace, past, self.until, definitions.request_columns, rules)
        self.watches = source.watches(definitions.watch_threshold_seconds, definitions.watch_event)
        self.since = stop - max(rules.served_days, 1) * clock.DAY
        self.shown = source.subset("recent", f"_happened >= {self.since}").labelled(rules, 0)
        self._replay = Replay(self.watches)

    def model(self, bundle: Bundle) -> OfflineModel:
        return OfflineModel(self.store, bundle, self.position)

    def compare(self, old: Bundle, new: Bundle, start: int) -> tuple[tuple[Gap, ...], Card | None]:
        """On the rows from `start` on, with the new model's card for them. What they cannot give is left out."""
        models, shown = [self.model(old), self.model(new)], self.shown.between(start, self.stop)
        rankers = [bundle.ranker for bundle in (old, new) if bundle.ranker]
        by_impression = len(np.unique(shown.numbers(CLICKED))) == 2 and len(rankers) == 2
        by_impression &= all(ranker.spec.blend is None for ranker in rankers)
        gaps = list(self._on_watches(models, start, reorder=bool(rankers) and not by_impression))
        more, card = self._on_impressions(models, shown.at_most(_IMPRESSIONS, 0)) if by_impression else ([], None)
        return (*gaps, *more), card

    def compare_retrievers(self, old: Bundle, new: Bundle, start: int) -> tuple[Gap, ...]:
        return tuple(self._on_watches([self.model(old), self.model(new)], start, reorder=False))

    def _on_impressions(self, models: list[OfflineModel], rows: Samples) -> tuple[list[Gap], Card | None]:
        in_seconds = all(model.bundle.manifest.predicts_seconds for model in models)
        judged = HeldOut(rows | {LABEL: 1.0 * rows.numbers(SECONDS if in_seconds else CLICKED)}, in_seconds=in_seconds)
        cards = [
            judged.score(ranker, model.predicted(model.with_users(rows)))
            for model in models
            if (ranker := model.bundle.ranker)
        ]
        old, new = (card.measured for card in cards)
        names = [
            name for name in (("xauc", "rmse") if in_seconds else ("auc", "log_loss")) if name in old and name in new
        ]
        gaps = [self._gap("ranker", name, len(rows), old[name], new[name], MEASURES[name].direction) for name in names]
        manifest = models[1].bundle.manifest
        if manifest.card is None or manifest.predicts_seconds != in_seconds:
            return gaps, None
        return gaps, judged.card(cards[1], manifest.card.cost)

    def _on_watches(self, models: list[OfflineModel], start: int, *, reorder: bool) -> Iterator[Gap]:
        """Where there are no impressions to judge the rankers on, it is by how they `reorder` what is retrieved."""
        watches = self.watches.between(start, self.stop).at_most(_REORDERED_WATCHES if reorder else _WATCHES, 0)
        if not len(watches):
            return
        requests = held_out.requests_for(watches, self.shown, self.rules.attribution_seconds)
        users = np.unique(requests.texts("user_id").codes, return_inverse=True)[1]

        def ndcg(videos: Texts, k: int) -> Measured:
            gains = metrics.gains(lists.ranks(requests, videos), k)["ndcg"]
            measured = Measured.ratio(np.bincount(users, gains), np.bincount(users))
            assert measured
            return measured

        first, both = [], []
        for model in models:
            asked, (videos, since) = model.with_users(requests), model.catalogue(self.until)
            retriever = model.extended(videos, self.until)
            found = self._replay.retrieve(retriever, asked, _RETRIEVED, since[: len(retriever.videos.vectors)])[0]
            first.append(ndcg(found, _RETRIEVED))
            both.append(
                ndcg(lists.reordered(asked, found, model.ranked) if reorder and model.bundle.ranker else found, _PAGE)
            )
        yield self._gap("retriever", f"ndcg@{_RETRIEVED}", len(requests), first[0], first[1], 1)
        if reorder:
            yield self._gap("ranker", f"ndcg@{_PAGE}", len(requests), both[0], both[1], 1)

    def _gap(
        self, stage: Literal["retriever", "ranker"], name: str, rows: int, old: Measured, new: Measured, direction: int
    ) -> Gap:
        change = (new - old).estimate()
        margin = self._options.ranker_margin if stage == "ranker" else self._options.retriever_margin
        return Gap(
            stage=stage,
            measure=name,
            rows=rows,
            users=len(old.without),
            old=old.value,
            new=new.value,
            difference=figure(change),
            is_worse=max(direction * change.low, direction * change.high) < -margin * abs(old.value),
        )
