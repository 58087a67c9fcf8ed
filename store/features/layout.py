"""How a stored view takes its inputs from history, and lays its folds side by side."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nextwatch.store import duck
from nextwatch.store.features import history
from nextwatch.store.features.aggregations import Aggregation, FileValue, Part, Window
from nextwatch.store.features.definitions import StoredView
from nextwatch.store.features.folds import Fold
from nextwatch.store.features.vocabulary import Vocabulary


class Slot(NamedTuple):
    feature: str
    fold: Fold
    window: Window | None


class Layout:
    """Some of a view's features, or all of them."""

    def __init__(self, view: StoredView, features: Iterable[str] | None = None) -> None:
        self.view = view
        self.features = {name: view.features[name] for name in features or sorted(view.features)}
        self.slots = [
            Slot(name, fold, aggregation.tiling)
            for name, aggregation in self.features.items()
            for fold in aggregation.folds()
        ]
        self.keeps_events = any(slot.fold.keeps_events for slot in self.slots)

    def is_text(self, feature: str) -> bool:
        return self.features[feature].gives.startswith("text")

    @cached_property
    def expressions(self) -> dict[str, str]:
        """SQL on a row of history for its keys, `key0` and `key1`, and its values, `value0`, `value1`...

        The values are in the order of the features, each NULL where the row does not count for that feature.
        """
        keys = [f"{history.key_column(self.view.table, key)}::VARCHAR" for key in self.view.keys]
        values = [f"CASE WHEN {self._condition(a)} THEN {self._value(a)} END" for a in self.features.values()]
        return {f"key{n}": sql for n, sql in enumerate(keys)} | {f"value{n}": sql for n, sql in enumerate(values)}

    @cached_property
    def counts(self) -> str:
        """SQL for whether a row of history counts for any feature."""
        keys = [f"{sql} IS NOT NULL" for name, sql in self.expressions.items() if name.startswith("key")]
        return " AND ".join([*keys, f"({' OR '.join(dict.fromkeys(map(self._condition, self.features.values())))})"])

    def select(self, rows: str) -> str:
        """A query of the `rows` of history that count, with `expressions` and history's times."""
        named = ", ".join(f"{sql} AS {name}" for name, sql in self.expressions.items())
        return f"SELECT {named}, _happened, _tie, _received, _superseded FROM {rows} WHERE {self.counts}"

    def parts(self, selected: pa.Table, vocabulary: Vocabulary) -> Iterator[Part]:
        """What the result of `select` gives to each slot in turn. A row can stand for `_copies` events in a total."""
        copies = selected["_copies"].to_numpy() if "_copies" in selected.column_names else None
        for number, aggregation in enumerate(self.features.values()):
            values = selected[f"value{number}"].combine_chunks()
            events = np.flatnonzero(values.is_valid().to_numpy(zero_copy_only=False))
            for part in aggregation.split(events, values.drop_null(), vocabulary):
                yield part if copies is None else part._replace(value=part.value * copies[part.events])

    def _value(self, aggregation: Aggregation) -> str:
        if isinstance(aggregation, FileValue):
            return history.file_value(aggregation.column, aggregation.holds)
        if aggregation.column is None or aggregation.reads == "int64":
            return "true"
        return history.value(self.view.table, aggregation.column, aggregation.reads)

    def _condition(self, aggregation: Aggregation) -> str:
        is_watch = history.is_watch(self.view.watch_threshold_seconds, self.view.watch_event)
        special = {"watch": is_watch, "play": "event = 'watch'"}
        kinds = [special.get(kind, f"event = {duck.text(kind)}") for kind in aggregation.kinds]
        conditions = [f"({' OR '.join(kinds or ['true'])})"]
        if aggregation.column is not None and not self.view.file:
            conditions.append(f"{history.stored_name(aggregation.column)} IS NOT NULL")
        for column, wanted in aggregation.where.items():
            options = wanted if isinstance(wanted, tuple) else (wanted,)
            conditions.append(f"({' OR '.join([self._equals(column, one) for one in options] or ['false'])})")
        return f"({' AND '.join(conditions)})"

    def _equals(self, column: str, wanted: str | float) -> str:
        if isinstance(wanted, str):
            return f"{history.value(self.view.table, column, 'text')} = {duck.text(wanted)}"
        return f"{history.value(self.view.table, column, 'float64')} = {duck.text(float(wanted))}::DOUBLE"
