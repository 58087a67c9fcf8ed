"""What the newest files of the feature log hold: how many requests there were, and the features they were served."""

from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextwatch.store import clock, pacing, served
from nextwatch.store.features import columns, registry
from nextwatch.store.features.columns import REQUEST_TIME
from nextwatch.store.features.profile import Profile, profile
from nextwatch.store.workspace import Workspace

_TIME = f"request.{REQUEST_TIME}"
_STEP, _STEPS, _COUNTED_FILES = 10 * clock.SECOND, 60, 2000
# A request takes a few seconds to reach a file.
_UNWRITTEN = 4 * clock.SECOND
_SAMPLE_FILES, _SAMPLE_ITEMS = 40, 5000


def rates(workspace: Workspace) -> dict[str, Any]:
    """Requests in each whole step of the last ten minutes, by arm or else by model; of less time, with many workers."""
    stop = (clock.now() - _UNWRITTEN) // _STEP
    start, newest = stop - _STEPS, served.newest(workspace, _COUNTED_FILES)
    earliest = served.name_at(start * _STEP - clock.MINUTE)
    recent = [path for path in newest if f"{path.parent.name}/{path.name}" >= earliest]
    counts: Counter[tuple[str, int]] = Counter()
    for path in recent:
        counts.update(_counts(path))
    if len(recent) == _COUNTED_FILES:
        start = max(start, min(step for _, step in counts) + 1)
    names = sorted({name for name, step in counts if start <= step < stop})
    series = [{"name": name, "counts": [counts[name, step] for step in range(start, stop)]} for name in names]
    return {"start": start * _STEP, "step": _STEP, "series": series}


def distributions(workspace: Workspace) -> dict[str, Any] | None:
    """Of the newest requests that logged the same features. A video's are those of the videos returned."""
    tables: list[pa.Table] = []
    items = 0
    for path in served.newest(workspace, _SAMPLE_FILES):
        if items < _SAMPLE_ITEMS and not path.name.endswith(served.DEFAULTS) and (table := served.read(path)):
            returned = pc.list_value_length(table["scores"]).to_numpy().cumsum()
            if not tables or table.schema == tables[0].schema:
                tables.append(table.slice(0, returned.searchsorted(_SAMPLE_ITEMS - items) + 1))
                items += returned[-1]
        pacing.give_way()
    if not tables:
        return None
    logged = pa.concat_tables(tables)
    last_at = pc.max(logged[_TIME]).value
    return {"requests": len(logged), "last_at": last_at, "profiles": _profiles(workspace, logged)}


def _profiles(workspace: Workspace, logged: pa.Table) -> dict[str, Profile]:
    definitions = registry.load(workspace.database, logged["definitions_version"][0].as_py())
    users = columns.texts_from_arrow(logged["request.user_id"]).codes
    profiles = {}
    for prefix in ("user", "items"):
        for name, values in served.group(logged, prefix).items():
            own = users if prefix == "user" else users[pc.list_parent_indices(values).to_numpy()]
            column = columns.from_arrow(values if prefix == "user" else values.flatten(), definitions.dtype(name))
            profiles[definitions.ref(name)] = profile(column, own)
            pacing.give_way()
    return profiles


@lru_cache(maxsize=2 * _COUNTED_FILES)
def _counts(path: Path) -> Counter[tuple[str, int]]:
    table = served.read(path, [_TIME, "model", "arm"])
    pacing.give_way()
    if table is None:
        return Counter()
    names = pc.coalesce(*(table[name] for name in ("arm", "model") if name in table.column_names))
    steps = np.asarray(table[_TIME].cast(pa.int64())) // _STEP
    return Counter(zip(names.to_pylist(), steps.tolist(), strict=True))
