"""Reading typed settings from `nextwatch.toml` and from `--set`."""

import tomllib
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from nextwatch.store.errors import NextwatchError

SECTIONS = ("store", "train", "serve", "daily")


class Settings(BaseModel):
    """A group of settings. Each default is written once, on its field, and unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            key = prefix + ".".join(map(str, problem["loc"]))
            cause = "there is no such setting" if problem["type"] == "extra_forbidden" else problem["msg"]
            known = ", ".join(_group_at(cls, problem["loc"][:-1]).model_fields)
            raise NextwatchError(f"Setting {key}: {cause}. The settings here are {known}.") from error


def _group_at(group: type[BaseModel], path: Sequence[str | int]) -> type[BaseModel]:
    """The innermost group of settings along a path."""
    field = group.model_fields.get(str(path[0])) if path else None
    if field and isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
        return _group_at(field.annotation, path[1:])
    return group


def read_section(path: Path, section: str, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """One section of a TOML file, with `overrides` laid over it."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except tomllib.TOMLDecodeError as error:
        raise NextwatchError(f"{path} is not valid TOML: {error}.") from error
    for name, body in document.items():
        if name not in SECTIONS or not isinstance(body, dict):
            raise NextwatchError(f"{path} has '{name}' at its top. Its sections are {', '.join(SECTIONS)}.")
    return overlaid(document.get(section, {}), overrides or {})


def overlaid(values: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `values` with `overrides`, whose keys are dotted paths, laid over it."""
    values = deepcopy(values)
    for key, value in overrides.items():
        *groups, leaf = key.split(".")
        target = values
        for group in groups:
            target = target.setdefault(group, {})
            if not isinstance(target, dict):
                raise NextwatchError(f"Setting {key}: {group} is a single value, not a group of settings.")
        target[leaf] = value
    return values
