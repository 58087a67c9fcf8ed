"""A comparison, from the log to a report in the workspace."""

import logging
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from nextwatch.store import clock
from nextwatch.store.errors import NextwatchError
from nextwatch.store.models.cards import Comparison, Entry
from nextwatch.store.settings import overlaid
from nextwatch.store.workspace import Workspace
from nextwatch.training import pipeline
from nextwatch.training.cards import HeldOut, figures
from nextwatch.training.comparison import plotting
from nextwatch.training.comparison.auto import AUTO, AutoSettings
from nextwatch.training.comparison.contest import Choosing, Contest
from nextwatch.training.comparison.variants import Changes, Variant, configured, variants
from nextwatch.training.dataset import Dataset
from nextwatch.training.rankers import RANKERS
from nextwatch.training.ranking import PeriodSamples
from nextwatch.training.retrieval import RetrievalTrainer
from nextwatch.training.retrievers import RETRIEVERS, RetrieverModel
from nextwatch.training.scorecard import Scorecard
from nextwatch.training.second_stage import samples_for
from nextwatch.training.settings import TrainSettings, choose

logger = logging.getLogger(__name__)


class CompareSettings(Changes, Choosing):
    pass


def compare(
    workspace: Workspace,
    rankers: Sequence[str] = (),
    *,
    train: Mapping[str, Any] | None = None,
    until: datetime | None = None,
    plot: str | Path | None = None,
    **settings: Any,
) -> Comparison:
    """Train rankers on one split, and keep the report as the workspace's last. No model is registered.

    rankers: By default all of them or, with any variants, the workspace's own.
    train: Laid over the `[train]` section. A `ranker.` setting goes to each ranker that has it.
    plot: A .png, .svg or .pdf file to draw.
    settings: Those of `CompareSettings`, such as `without=["watch_recency:*"]` and `depths=[0, 1]`.
    """
    options = _options(workspace, train or {})
    asked, planned = _plan(workspace, [rankers] if isinstance(rankers, str) else rankers, train or {}, settings)
    first = choose("retriever", RETRIEVERS, options.retriever)
    if plot:
        plotting.check(Path(plot))
    store, end = pipeline.prepared(workspace, until)
    data = Dataset(store, options, end)
    samples = _samples(data, first, planned)
    if not len(samples.test):
        raise NextwatchError("The test period has no rows to compare on. Import more events, or widen that period.")

    contest, test = Contest(data, samples, asked), HeldOut.of(data, samples.test)
    scores: dict[str, Scorecard] = {}
    entries = []
    for (variant, validation, cost), fitted in contest.run(planned):
        own = scores[variant.label] = test.score(fitted.ranker)
        entries.append(
            Entry(
                label=variant.label,
                settings=variant.model.model_dump(mode="json"),
                card=test.card(own, cost),
                against=variant.against,
                difference=figures(own.minus(scores[variant.against])) if variant.against else {},
                validation=figures(validation.estimates),
            )
        )
    comparison = Comparison(
        created_at=clock.now(),
        predicts_seconds=data.predicts_seconds,
        training_rows=len(samples.training),
        by=contest.by,
        budget_ms=contest.budget_ms,
        best=contest.best.variant.label if contest.best else None,
        verdict=contest.verdict(),
        entries=entries,
    )
    comparison.save(workspace.data)
    if plot:
        plotting.draw(comparison, Path(plot))
    return comparison


def _options(workspace: Workspace, train: Mapping[str, Any]) -> TrainSettings:
    """What only `train` can do is refused if it is asked for here. The workspace's settings may have it for `train`."""
    options, given = TrainSettings.parse(workspace.settings("train", train)), overlaid({}, train)
    if given.get("resume") or given.keys() & {"resume_passes", "resume_ranker"}:
        raise NextwatchError("`compare` trains every ranker from nothing, and cannot resume. Leave that setting out.")
    if given.get("samples", {}).get("source") == "both":
        raise NextwatchError(
            "`compare` judges all rankers on the same rows, so samples.source cannot be both. Run it with all, and "
            "again with own."
        )
    if options.resume:
        logger.warning("The workspace's `resume` is for `train`. These rankers are trained from nothing.")
    if options.samples.source == "both":
        logger.warning("The workspace's samples.source is both. These rankers learn from all the rows.")
        return options.on_source("all")
    return options


def _plan(
    workspace: Workspace, rankers: Sequence[str], train: Mapping[str, Any], settings: Mapping[str, Any]
) -> tuple[CompareSettings, list[Variant]]:
    """It names any mistake in the settings, before work is done."""
    own, shared = workspace.settings("train").get("ranker", {}), overlaid({}, train).get("ranker", {})
    if name := shared.pop("name", None):
        rankers = [name, *rankers]
    auto = AutoSettings()
    if own.get("name") == AUTO:
        auto, for_all = AutoSettings.split(own)
        own, shared = {}, for_all | shared
    asked = CompareSettings.parse({"by": auto.by, "budget_ms": auto.budget_ms, **settings})
    usual = own["name"] if own.get("name") in RANKERS else auto.among[0]
    rankers = rankers or [usual, *(() if asked.has_changes else auto.among)]
    return asked, variants(configured(rankers, own, shared), asked)


def _samples(data: Dataset, first: RetrieverModel, planned: Sequence[Variant]) -> PeriodSamples:
    """With every feature that any variant reads."""
    needed = (feature for variant in planned for feature in data.ranking(variant.model.without).features)
    plan, retrieval = data.store.plan(data.definitions, list(needed)), RetrievalTrainer(data)
    logger.info("Training the %s retriever, for the samples", first.name)
    return samples_for(data, plan, retrieval, first, retrieval.tune(first), test=True)
