"""`evaluate`: a model against `popular`, on watches that it did not learn from."""

import logging
from collections.abc import Mapping
from copy import copy
from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt

from nextwatch.store import applying, duck
from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features.definitions import Definitions
from nextwatch.store.features.history import History
from nextwatch.store.log import Log
from nextwatch.store.models.bundle import Bundle
from nextwatch.store.settings import Settings
from nextwatch.store.workspace import Workspace
from nextwatch.training.candidates import Replay
from nextwatch.training.evaluation import held_out, lists
from nextwatch.training.evaluation.report import Evaluation, Slice, slice_masks
from nextwatch.training.offline_model import OfflineModel, present
from nextwatch.training.retrievers.popular import Popular
from nextwatch.training.samples import NO_WATCHES, Samples, SampleSource
from nextwatch.training.settings import TrainSettings

logger = logging.getLogger(__name__)

_CHUNK_PAIRS = 500_000


class EvaluateSettings(Settings):
    # By default "later", if the model has any later watch.
    on: Literal["last", "later"] | None = None
    k: PositiveInt = 10
    # How many videos are retrieved for the ranker to reorder.
    candidates: PositiveInt = 300
    # At most this many watches are judged, drawn at random.
    watches: PositiveInt = 10_000


class _Past:
    """A log's watches at one position, as they were known before `until`."""

    def __init__(self, log: Log, definitions: Definitions, position: int, until: int) -> None:
        self.position, self.until = position, until
        self.source = SampleSource(History(duck.connect(), log, position), until, definitions.request_columns)
        self.watches = self.source.watches(definitions.watch_threshold_seconds, definitions.watch_event)

    def requests_for(self, watches: Samples, options: TrainSettings) -> Samples:
        seconds = options.samples.attribution_seconds
        return held_out.requests_for(watches, self.source.impressions(seconds), seconds)


def evaluate(
    workspace: Workspace, model: str | None = None, *, train: Mapping[str, Any] | None = None, **settings: Any
) -> Evaluation:
    """Judge a model, by default the live one. `settings` are those of `EvaluateSettings`.

    `on="later"` judges it on the watches that came after those it learned from. `on="last"` trains one with
    the same settings and without each user's last watch, judges that on those watches, and does not keep it.

    train: In place of a model, judge what `train` would make with these settings.
    """
    options, store = EvaluateSettings.parse(settings), FeatureStore(workspace)
    if train and (model or options.on == "later"):
        raise NextwatchError("Settings for training go with `--on last`, and without --model. Leave out one of them.")
    model = None if train else model or store.models.live_id()
    training = TrainSettings.parse(workspace.settings("train", train))
    if options.on == "later" or (model and options.on is None):
        bundle = store.models.load(model)
        manifest = bundle.manifest
        now = _now(store, manifest.definitions)
        learned = _Past(workspace.log, manifest.definitions, manifest.position, manifest.until).watches
        if len(later := held_out.later_watches(now.watches, learned)):
            return _judge(store, bundle, now, learned, now.requests_for(later, training), "later", options)
        if options.on:
            raise NextwatchError(
                f"The log has no watch after those that {manifest.id} learned from. Import later events, "
                "or train with --until and name that model with --model, or use `--on last`."
            )
    if model:
        training = TrainSettings.of(store.models.manifest(model).settings)
    return _on_last(store, training, options)


def _now(store: FeatureStore, definitions: Definitions) -> _Past:
    return _Past(store.workspace.log, definitions, *present(store.workspace.log))


def _on_last(store: FeatureStore, training: TrainSettings, options: EvaluateSettings) -> Evaluation:
    from nextwatch.training.pipeline import train_bundle

    applying.apply(store.workspace)
    store.materialize()
    now = _now(store, store.definitions())
    if not len(last := held_out.last_watches(now.watches)):
        raise NextwatchError(f"No user has watched two videos, so no watch can be held out. {NO_WATCHES}")
    requests = now.requests_for(last, training)
    logger.info("Training a model without the last watch of %s users", f"{len(requests):,}")
    with store.workspace.scratch() as scratch:
        without = copy(store.workspace)
        without.log, without.fits = held_out.log_without(without.log, requests), scratch
        bundle, _ = train_bundle(FeatureStore(without), training, now.until)
    learned = _Past(without.log, bundle.manifest.definitions, now.position, now.until).watches
    return _judge(store, bundle, now, learned, requests, "last", options)


def _judge(
    store: FeatureStore,
    bundle: Bundle,
    now: _Past,
    learned: Samples,
    requests: Samples,
    on: Literal["last", "later"],
    options: EvaluateSettings,
) -> Evaluation:
    model, requests = OfflineModel(store, bundle, now.position), requests.at_most(options.watches, 0)
    videos, since = model.catalogue(now.until)
    retrievers = {"popular": Popular().of(learned, videos), "retriever": model.extended(videos, now.until)}
    exist = {name: since[videos.encode(own.videos.vocabulary.terms())] for name, own in retrievers.items()}
    replay, count = Replay(now.watches), max(options.candidates, options.k)

    ranks: dict[str, Any] = {}
    shown: dict[str, Any] = {}
    step = _CHUNK_PAIRS // count + 1
    for start in range(0, len(requests), step):
        bare = requests[start : start + step]
        asked = model.with_users(bare)
        found = {
            name: lists.reordered(bare, replay.retrieve(retriever, asked, count, exist[name])[0], model.filtered)
            for name, retriever in retrievers.items()
        }
        if bundle.ranker:
            found["both_stages"] = lists.reordered(asked, found["retriever"], model.ranked)
        for name, own in found.items():
            ranks[name] = np.append(ranks.get(name, []), lists.ranks(asked, own))
            shown[name] = np.union1d(shown.get(name, []), own[:, : options.k].codes_in(videos))
        logger.info("Judged %s of %s watches", f"{start + len(bare):,}", f"{len(requests):,}")

    counts = np.bincount(learned.texts("video_id").codes_in(videos) + 1, minlength=len(videos) + 1)[1:]
    masks, users = slice_masks(counts, requests.texts("video_id").codes_in(videos)), requests.texts("user_id").codes
    existing = int((since <= requests.times[-1]).sum())
    return Evaluation(
        on=on,
        model=bundle.manifest.id or None,
        retriever=bundle.retriever.spec.name,
        ranker=bundle.ranker.spec.name if bundle.ranker else "none",
        k=options.k,
        videos=existing,
        slices={
            name: Slice.of({system: own[mask] for system, own in ranks.items()}, users[mask], options.k)
            for name, mask in masks.items()
            if mask.any()
        },
        coverage={name: np.count_nonzero(codes >= 0) / existing for name, codes in shown.items()},
    )
