"""A kind of model starts on others' data, accumulates its own, is reborn from that alone, and then grows on it."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from nextwatch.store import served
from nextwatch.store.clock import DAY
from nextwatch.store.features.profile import has_value
from nextwatch.store.models.bundle import Bundle, Manifest
from nextwatch.store.runs import OwnData, Run, Stage
from nextwatch.store.settings import Settings
from nextwatch.store.specs import digest
from nextwatch.training.pipeline import NO_RANKER, chosen_models
from nextwatch.training.refreshing.judging import Recent
from nextwatch.training.refreshing.settings import RebirthSettings
from nextwatch.training.samples import CLICKED, REQUEST, Samples, request_keys
from nextwatch.training.settings import TrainSettings

_COVERAGE_ROWS = 5000


class Standing(NamedTuple):
    """`models` are those whose requests count as its own. It is empty if the user chose what does."""

    stage: Stage
    own: OwnData
    models: list[str]


def kind_of(model: Manifest) -> str:
    """The same for every version of a model: its two stages' names, then a digest of their settings and features."""
    # Without the defaults, a setting that a later release adds makes no new kind.
    stages = [stage for stage in chosen_models(TrainSettings.of(model.settings)) if isinstance(stage, Settings)]
    described = [sorted(model.features), *(stage.model_dump(mode="json", exclude_defaults=True) for stage in stages)]
    return f"{model.retriever.name}+{model.ranker.name if model.ranker else NO_RANKER}-{digest(described)[:6]}"


def standing(recent: Recent, bundle: Bundle, runs: Iterable[Run], stop: int, rebirth: RebirthSettings) -> Standing:
    """By the rows before `stop`."""
    kind, rules = kind_of(bundle.manifest), bundle.manifest.settings.get("samples", {})
    is_reborn = rules.get("source") == "own"
    if is_reborn and not all(re.fullmatch(r"m\d+", name) for name in rules["own"]):
        return Standing("grow", OwnData(), [])
    alike = {model.id for model in recent.store.models.manifests() if kind_of(model) == kind}
    alike |= {refresh.old for run in runs for refresh in run.refreshes if refresh.kind == kind and refresh.old}
    requests = served.requests(recent.store.workspace, recent.since, recent.stop)
    requests = requests.filter(pc.field("model").isin([*alike, *(rules["own"] if is_reborn else ())]))
    models: list[str] = sorted(requests["model"].unique().to_pylist(), key=lambda model: int(model[1:]))

    rows = recent.shown.between(recent.since, stop)
    is_own = np.isin(rows.numbers(REQUEST), request_keys(requests["request_id"]))
    positives = rows.times[is_own & rows.numbers(CLICKED)]
    own = OwnData(impressions=int(is_own.sum()), positives=len(positives), days=len(np.unique(positives // DAY)))
    if own.positives >= rebirth.positives and own.days >= rebirth.days:
        coverage = _coverage(recent, bundle, rows, is_own, recent.shown.between(stop, recent.stop))
        own = own.model_copy(update={"coverage": coverage, "is_enough": coverage >= rebirth.coverage})
    # One that has hardly been served for a while goes back to the mix.
    if is_reborn and own.positives >= rebirth.positives / 2:
        return Standing("grow", own, models)
    return Standing("accumulate" if own.impressions else "start", own, models)


def _coverage(recent: Recent, bundle: Bundle, rows: Samples, is_own: np.ndarray, later: Samples) -> float:
    """The own rows against all rows: in how many `later` rows' videos they have, or in the values of features."""
    videos, asked = rows.texts("video_id").codes, later.texts("video_id").codes
    known = np.isin(asked, videos[is_own]).sum() / max(np.isin(asked, videos).sum(), 1) if len(later) else 1
    own, every = (_shares(recent, bundle, part) for part in (rows[is_own], rows))
    return float(min(known, np.minimum(own, every).sum() / np.sum(every) if np.any(every) else 1))


def _shares(recent: Recent, bundle: Bundle, rows: Samples) -> Sequence[float]:
    """Of the rows that have a value, for each feature."""
    features = bundle.manifest.features
    joined = recent.model(bundle).with_features(rows.at_most(_COVERAGE_ROWS, 0), features)
    return [float(has_value(joined.columns[name]).mean()) for name in features]
