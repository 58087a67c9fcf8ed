"""Which columns of an erased user's events stay, and which features of other users that changes."""

from collections.abc import Sequence

from nextwatch.store.features.definitions import Definitions, StoredView
from nextwatch.store.tables import BOOKKEEPING, COLUMNS

_PERSONAL = {"user_id", "query", "request_id", "playback_id", "event_id"}


class Reach:
    """Under every version of the definitions, since old requests are audited by theirs."""

    def __init__(self, versions: Sequence[Definitions]) -> None:
        views = [view for version in versions for view in version.stored if view.table == "events" and _is_public(view)]
        counted = {
            column
            for view in views
            for aggregation in view.features.values()
            for column in [*aggregation.where, None if aggregation.reads.startswith("text") else aggregation.column]
            if column
        }
        # A column of the user's own can hold anything, so it stays only if a number or a condition needs it.
        self.kept = ({*COLUMNS["events"], *BOOKKEEPING["events"]} | counted) - _PERSONAL - {"query_tokens"}

    def revised(self, definitions: Definitions) -> list[str]:
        stored = {name for view in definitions.stored if self._changes(view) for name in view.features}
        return [name for name in definitions.view_of if stored.intersection(definitions.needs([name]))]

    def _changes(self, view: StoredView) -> bool:
        if view.table != "events":
            return view.table == "users" and _is_public(view)
        # The events get new identities, which break ties in time another way.
        is_ordered = any(fold.keeps_events for aggregation in view.features.values() for fold in aggregation.folds())
        by_profile = any(key.table == "users" for key in view.keys)
        return _is_public(view) and (is_ordered or by_profile or not self.kept.issuperset(view.columns))


def _is_public(view: StoredView) -> bool:
    """Whether one user's rows count in what another's requests read."""
    return view.keys[0].name != "user_id"
