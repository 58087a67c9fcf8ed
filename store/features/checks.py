"""Refusing, by name, definitions that are well formed and yet could not be computed."""

from collections import Counter

from nextwatch.store.errors import NextwatchError
from nextwatch.store.features import history
from nextwatch.store.features.aggregations import Latest
from nextwatch.store.features.columns import REQUEST_TIME
from nextwatch.store.features.definitions import Definitions, DistributionView, Key, StoredView, keys_of
from nextwatch.store.features.filters import FILTERS
from nextwatch.store.tables import ID_COLUMN


def check_aggregations(view: StoredView) -> None:
    """Of a view over the events, the videos or the users."""
    for name, aggregation in view.features.items():
        known = aggregation.column and history.column_dtype(view.table, aggregation.column)
        if known and aggregation.reads not in (known, "int64"):
            raise NextwatchError(f"{view.name}:{name} needs numbers, and {aggregation.column} holds {known}.")
        if not known and aggregation.reads == "text[]":
            raise NextwatchError(f"{view.name}:{name} reads {aggregation.column} as a list, but it is kept as text.")
        for column in aggregation.where:
            if history.column_dtype(view.table, column) in ("text[]", "time"):
                raise NextwatchError(f"{view.name}:{name} filters on {column}. `where` compares texts and numbers.")
        is_attribute = isinstance(aggregation, Latest) and not (aggregation.on or aggregation.window)
        if view.table != "events" and not (is_attribute and view.keys == (Key(name=ID_COLUMN[view.table]),)):
            raise NextwatchError(
                f"{view.name}:{name} is over the {view.table}, so it must be Latest(column), "
                f"with no event kind or window, by {ID_COLUMN[view.table]} alone."
            )


def check(definitions: Definitions) -> None:
    """What takes all the views to tell."""
    _check_names(definitions)
    _check_distributions(definitions)
    _check_services(definitions)


def _check_names(definitions: Definitions) -> None:
    keys = [key for view in definitions.views for key in keys_of(view)]
    looked_up = {key.name for key in keys if key.table}
    if both := looked_up & (definitions.request_columns.keys() - definitions.context.keys()):
        raise NextwatchError(
            f"Two entities have the join key {min(both)}, and only one is looked up. Rename one's column."
        )
    # Context may serve as a key that the request gives.
    reserved = {REQUEST_TIME, *looked_up, *(key.name for key in keys if key.name not in definitions.context)}
    for name, count in Counter(name for view in definitions.views for name in view.features).items():
        if count > 1 or name in reserved:
            refs = [f"{view.name}:{name}" for view in definitions.views if name in view.features]
            clash = " and ".join(refs) if count > 1 else f"{refs[0]} and a join key"
            raise NextwatchError(f"{clash} have the same name. Feature names are unique across views.")


def _check_distributions(definitions: Definitions) -> None:
    for view in definitions.views:
        if isinstance(view, DistributionView):
            for name, of in view.features.items():
                if definitions.dtype(definitions.resolve(of)) not in ("int64", "float64", "float32"):
                    raise NextwatchError(f"{view.name}:{name} is fitted on {of}, which is not a number.")


def _check_services(definitions: Definitions) -> None:
    for service, refs in definitions.services.items():
        # Each of these fails for a feature that is not there.
        features = [definitions.resolve(ref) for ref in refs]
        definitions.needs(features)
        if service == "filters" and (others := [name for name in features if name not in FILTERS]):
            raise NextwatchError(
                f"The service filters lists {definitions.ref(others[0])}. The scorer acts on {', '.join(FILTERS)} only."
            )
