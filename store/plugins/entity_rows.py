"""From the entity rows that Feast's callers pass to a plan's columns, and from its results back."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.features.columns import REQUEST_TIME, Columns
from nextwatch.store.features.fit import Fit
from nextwatch.store.features.plan import Plan
from nextwatch.store.features.spelling import respelled

FIT_VERSION = "fit_version"


def read_rows(plan: Plan, given: Mapping[str, Any]) -> Columns:
    """The columns of `given` that the plan reads."""
    rows = {name: columns.from_values(name, given[name], dtype) for name, dtype in plan.inputs.items() if name in given}
    rows = {name: respelled(name, column) for name, column in rows.items()}
    if REQUEST_TIME in given:
        rows[REQUEST_TIME] = columns.from_values(REQUEST_TIME, given[REQUEST_TIME], "time")
        if columns.is_missing(rows[REQUEST_TIME]).any():
            raise NextwatchError(f"An entity row has no {REQUEST_TIME}. Give every row one.")
    return rows


def chosen_fit(store: FeatureStore, plan: Plan, given: Mapping[str, Any]) -> Fit:
    """The fit that the rows name, else the live model's."""
    if not plan.is_fitted:
        return Fit()
    if FIT_VERSION not in given:
        return store.live_fit()
    named = columns.from_values(FIT_VERSION, given[FIT_VERSION], "text")
    versions = set(columns.to_list(named, len(named)))
    if len(versions) > 1:
        raise NextwatchError(f"The entity rows name {len(versions)} fit versions. Ask for one at a time.")
    version = versions.pop() if versions else None
    return store.live_fit() if version is None else store.fit(version)


def entity_array(name: str, values: Any) -> pa.Array:
    """A caller's column, to hand back as it was given; as text if it mixes types, as ids 1 and "a" do."""
    try:
        return pa.array(values, from_pandas=True)
    except pa.ArrowException:
        return columns.to_arrow(columns.broadcast(columns.from_values(name, list(values), "text"), len(values)))


def output_name(plan: Plan, feature: str, full_feature_names: bool) -> str:
    return plan.definitions.ref(feature).replace(":", "__") if full_feature_names else feature
