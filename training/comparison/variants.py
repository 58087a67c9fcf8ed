"""From what was asked for to the models to train: each ranker, and each with one thing changed."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from nextwatch.store.errors import NextwatchError
from nextwatch.store.settings import Settings, overlaid
from nextwatch.training.rankers import RANKERS, RankerModel
from nextwatch.training.settings import choose

logger = logging.getLogger(__name__)


class Variant(NamedTuple):
    label: str
    model: RankerModel
    # The label of the variant that this one is paired with. The first has none.
    against: str | None


class Changes(Settings):
    """Each item makes one more variant of every ranker that it applies to."""

    # Patterns of features, with commas between those that go together.
    without: tuple[str, ...] = ()
    depths: tuple[Annotated[int, Field(ge=0, le=6)], ...] = ()
    objectives: tuple[str, ...] = ()
    # The values to try of any other of a ranker's settings.
    vary: dict[str, tuple[Any, ...]] = {}

    @property
    def has_changes(self) -> bool:
        return bool(self.without or self.depths or self.objectives or self.vary)

    def of(self, model: RankerModel) -> Iterator[tuple[str, str, Any]]:
        """A label, a setting's key and its value."""
        for patterns in self.without:
            yield f"without {patterns}", "without", (*model.without, *map(str.strip, patterns.split(",")))
        # The last layer keeps its width, and each before it is twice as wide.
        last = (getattr(model, "hidden", ()) or (32,))[-1]
        for depth in self.depths:
            yield f"depth {depth}", "hidden", tuple(last << layer for layer in reversed(range(depth)))
        for objective in self.objectives:
            yield objective, "objective", objective
        for key, values in self.vary.items():
            for value in values:
                yield f"{key}={value}".replace(" ", ""), key, value


def configured(names: Sequence[str], own: Mapping[str, Any], shared: Mapping[str, Any]) -> list[RankerModel]:
    """The named rankers. Each takes those of the `shared` settings that it has.

    own: One ranker's settings. The others take only those that all rankers have, as trees and networks
        would not want each other's `learning_rate`.
    """
    owner = own.get("name", next(iter(RANKERS)))
    common = {key: value for key, value in own.items() if key in RankerModel.model_fields}
    models = []
    for name in dict.fromkeys(names):
        model = choose("ranker", RANKERS, {**(own if name == owner else {}), "name": name})
        models.append(
            _changed(model, {key: value for key, value in (common | {**shared}).items() if _has(model, key, value)})
        )
    _check_used(shared.items(), models)
    return models


def variants(models: Sequence[RankerModel], changes: Changes) -> list[Variant]:
    """A ranker is paired with the first, and a variant with its ranker."""
    _check_used([(key, value) for _, key, value in changes.of(models[0])], models)
    found: list[Variant] = []
    for model in models:
        found.append(Variant(model.name, model, found[0].label if found else None))
        for label, key, value in changes.of(model):
            if not _has(model, key, value):
                logger.info("Leaving out %s, %s: it has no such setting", model.name, label)
            elif same := next((one for one in found if one.model == _changed(model, {key: value})), None):
                logger.info("Leaving out %s, %s: it is the same as %s", model.name, label, same.label)
            else:
                found.append(Variant(f"{model.name}, {label}", _changed(model, {key: value}), model.name))
    return found


def _has(model: RankerModel, key: str, value: Any) -> bool:
    """Whether it takes the setting. Some values are for some rankers alone, such as an objective of trees."""
    try:
        return key != "name" and bool(_changed(model, {key: value}))
    except NextwatchError:
        return False


def _changed(model: RankerModel, settings: Mapping[str, Any]) -> RankerModel:
    return choose("ranker", RANKERS, overlaid(model.model_dump(exclude_unset=True), settings))


def _check_used(settings: Iterable[tuple[str, Any]], models: Sequence[RankerModel]) -> None:
    for key, value in settings:
        if not any(_has(model, key, value) for model in models):
            for model in models:
                if key.partition(".")[0] in type(model).model_fields:
                    # It says what is wrong with the value.
                    _changed(model, {key: value})
            known = dict.fromkeys(name for model in models for name in type(model).model_fields if name != "name")
            raise NextwatchError(
                f"Setting ranker.{key}: none of the rankers compared has it. Their settings are {', '.join(known)}."
            )
