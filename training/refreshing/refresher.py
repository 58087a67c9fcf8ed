"""Renewing one served model: train a candidate, judge it, let its retriever catch up, and serve the result."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from nextwatch.store import clock
from nextwatch.store.experiments.registry import ExperimentRegistry
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features.definitions import Definitions
from nextwatch.store.models.bundle import Manifest
from nextwatch.store.runs import LIVE, Gap, Method, Refresh, Run
from nextwatch.store.workspace import Workspace
from nextwatch.training import pipeline, resuming
from nextwatch.training.refreshing import days, stages
from nextwatch.training.refreshing.judging import Recent
from nextwatch.training.refreshing.settings import DailySettings
from nextwatch.training.settings import TrainSettings

logger = logging.getLogger(__name__)

# The share of the held-out day's watches that a retriever catches up on. It is judged on the rest.
_CAUGHT_UP = 0.8


def served_models(store: FeatureStore) -> dict[str, str | None]:
    """The model that is live, and that of each arm."""
    experiment = ExperimentRegistry(store.workspace).running()
    arms = {f"arm {arm.name}": arm.model for arm in (experiment.arms if experiment else ()) if not arm.is_own}
    return {LIVE: store.models.live_id(), **arms}


def base_of(model: str, runs: Sequence[Run]) -> str:
    """The candidate that a model caught up from, or else the model itself."""
    refreshes = (refresh for run in runs for refresh in run.refreshes)
    return next((r.candidate for r in refreshes if r.caught_up == model and r.candidate), model)


class _StoreAsOf(FeatureStore):
    """With an earlier model's services, so that a feature added since does not reach the arm that lacks it."""

    def __init__(self, workspace: Workspace, definitions: Definitions) -> None:
        super().__init__(workspace)
        self._definitions = definitions

    def definitions(self) -> Definitions:
        return self._definitions


class Refresher:
    """Rows from `start` on are held out. It `save`s its record after each step, and goes on from a saved one."""

    def __init__(
        self,
        recent: Recent,
        options: DailySettings,
        runs: Sequence[Run],
        start: int,
        record: Refresh,
        save: Callable[[Refresh], None],
    ) -> None:
        self._recent, self._options, self._runs, self._start = recent, options, runs, start
        self._store, self._models = recent.store, recent.store.models
        self._record, self._save = record, save

    def run(self) -> None:
        if self._record.old is None and self._record.new is None:
            options = TrainSettings.parse(self._store.workspace.settings("train", {"resume": None}))
            first = self._train(_changed(options, {"before": clock.to_datetime(self._recent.stop)}), method="first")
            self._note(kind=stages.kind_of(self._models.manifest(first)), candidate=first, new=first)
        elif self._record.old and self._record.new is None:
            if not self._find_candidate(self._record.old):
                return self._note(outcome="kept", reason=f"{self._record.old} stays. {self._verdict()}")
            self._catch_up()
        return self._serve()

    def _find_candidate(self, model: str) -> bool:
        old = self._models.load(model)
        stage, own, alike = stages.standing(self._recent, old, self._runs, self._start, self._options.rebirth)
        self._note(kind=stages.kind_of(old.manifest), stage=stage, own=own)
        base = base_of(model, self._runs)
        goes_on = self._options.method == "incremental" and self._can_go_on(base, old.manifest)
        methods: list[Method] = ["incremental" if goes_on else "scratch"]
        # An arm that changed its data halfway would spoil its experiment.
        if own.is_enough and stage != "grow" and self._options.rebirth.automatic and self._record.serves == (LIVE,):
            methods.insert(0, "rebirth")
        for method in methods[-1:] if self._record.method == methods[-1] else methods:
            if self._record.method != method or not self._record.candidate:
                is_own = method == "rebirth" or stage == "grow"
                source = {"source": "own" if is_own else "all"} | ({"own": alike} if is_own and alike else {})
                skipped = {*TrainSettings.of(old.manifest.settings).samples.skip_days, *self._recent.rules.skip_days}
                options = _as_trained(old.manifest, source | {"skip_days": sorted(skipped)}, self._start)
                if method != "incremental":
                    self._train(options, method=method)
                elif self._has_news(base):
                    self._train(options.model_copy(update={"resume": base}), method=method)
                else:
                    self._note(candidate=base, method=method)
            logger.info("Comparing %s with %s", self._record.candidate, model)
            candidate = self._models.load(self._record.candidate)
            gaps, card = self._recent.compare(old, candidate, self._start)
            # The held-out day is its latest test period.
            if card:
                self._models.set_card(candidate.manifest.id, card)
            self._note(gaps=gaps)
            if not _worse(self._record.gaps):
                self._note(stage="reborn" if method == "rebirth" else stage)
                return True
        return False

    def _can_go_on(self, base: str, old: Manifest) -> bool:
        """Otherwise it is trained from nothing: trees, a blend, or a model whose services have changed."""
        needed = ("retriever", "ranker") if old.ranker else ("retriever",)
        is_saved = all(resuming.checkpoint_file(self._store.workspace, base, stage).exists() for stage in needed)
        return is_saved and self._source().definitions().services == old.definitions.services

    def _has_news(self, base: str) -> bool:
        """A few steps on a handful of watches would only unsettle it. They are learned with the next day's."""
        since = days.learned_until(self._store.workspace.log, self._models.manifest(base))
        return len(self._recent.watches.between(since, self._start)) >= resuming.LEAST_WATCHES

    def _catch_up(self) -> None:
        candidate = self._models.load(self._record.candidate)
        times = self._recent.watches.between(self._start, self._recent.stop).times
        cut = int(times[int(_CAUGHT_UP * len(times))]) if len(times) else self._start
        if not self._options.catch_up or times.searchsorted(cut) < resuming.LEAST_WATCHES:
            return self._note(new=candidate.manifest.id)
        if not self._record.caught_up:
            options = _as_trained(candidate.manifest, {}, cut)
            self._train(
                options.model_copy(update={"resume": candidate.manifest.id, "resume_ranker": False}), "caught_up"
            )
        gaps = self._recent.compare_retrievers(candidate, self._models.load(self._record.caught_up), cut)
        return self._note(catch_up_gaps=gaps, new=candidate.manifest.id if _worse(gaps) else self._record.caught_up)

    def _serve(self) -> None:
        """A model that someone chose during the run is left where it is."""
        record, experiments = self._record, ExperimentRegistry(self._store.workspace)
        assert record.new
        with self._store.workspace.upkeep:
            now, experiment = served_models(self._store), experiments.running()
            places = [place for place in record.serves if now.get(place, "") in (record.old, record.new)]
            for place in (place for place in places if now[place] != record.new):
                if place == LIVE:
                    self._models.promote(record.new)
                elif experiment:
                    experiments.replace_model(experiment.name, place.removeprefix("arm "), record.new)
        if not places:
            self._note(new=None, outcome="kept", reason=f"{record.old} was replaced during the run, and that stands.")
        elif record.new == record.old:
            self._note(outcome="kept", reason=f"{record.old} stays: there was nothing newer that it could learn.")
        else:
            replaced = f"replaces {record.old}. {self._verdict()}" if record.old else "is the first model."
            self._note(outcome="promoted", reason=f"{record.new} {replaced}")

    def _verdict(self) -> str:
        record = self._record
        if worse := " and ".join(f"the {gap.stage}'s {gap.measure}" for gap in _worse(record.gaps)):
            return f"{record.candidate} was worse in {worse}."
        return "It was not worse on the held-out day." if record.gaps else "The held-out day had nothing to judge by."

    def _source(self) -> FeatureStore:
        if self._record.serves == (LIVE,) or self._record.old is None:
            return self._store
        return _StoreAsOf(self._store.workspace, self._models.manifest(self._record.old).definitions)

    def _train(self, options: TrainSettings, role: str = "candidate", **more: Any) -> str:
        made = pipeline.make_bundle(self._source(), options, self._recent.until)
        model = pipeline.register(self._store, *made).id
        self._note(trained=(*self._record.trained, model), **{role: model}, **more)
        return model

    def _note(self, **changes: Any) -> None:
        self._record = self._record.model_copy(update=changes)
        self._save(self._record)


def _as_trained(model: Manifest, samples: dict[str, Any], before: int) -> TrainSettings:
    """With no test period, since the held-out day is that."""
    if model.ranker is None or model.ranker.blend:
        # It learned from no impressions. Earlier releases recorded the setting all the same, and it is now refused.
        samples = samples | {"keep_negatives": 1}
    options = _changed(TrainSettings.of(model.settings), samples | {"before": clock.to_datetime(before)})
    split = options.split.model_copy(update={"test": 0, "test_days": 0})
    return options.model_copy(update={"split": split, "resume": None, "resume_ranker": True})


def _changed(options: TrainSettings, samples: dict[str, Any]) -> TrainSettings:
    return options.model_copy(update={"samples": options.samples.parse(options.samples.model_dump() | samples)})


def _worse(gaps: Sequence[Gap]) -> list[Gap]:
    return [gap for gap in gaps if gap.is_worse]
