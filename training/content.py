"""What describes a video without its watches: the service `content`."""

import logging
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nextwatch.store import duck
from nextwatch.store.errors import NextwatchError
from nextwatch.store.features import columns, history
from nextwatch.store.features.aggregations import Vector
from nextwatch.store.features.columns import REQUEST_TIME, Columns
from nextwatch.store.features.definitions import Definitions, StoredView, TransformView
from nextwatch.store.features.history import History
from nextwatch.store.features.plan import Plan
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.models.inputs import Batch, Inputs
from nextwatch.training.fitting import describe_inputs, frequent_terms

logger = logging.getLogger(__name__)

SERVICE = "content"

_MOST_TERMS = 100_000


@dataclass(frozen=True)
class Described:
    """The service `content` for some videos, encoded for a network: `batch` has a row for each, in their order."""

    inputs: Inputs
    vocabularies: dict[str, Vocabulary]
    batch: Batch

    @classmethod
    def of(cls, definitions: Definitions, features: Columns, watched: NDArray[np.bool_]) -> "Described | None":
        """Only what the `watched` videos have can be learned. None if they have nothing."""
        features = {name: columns.broadcast(column, len(watched)) for name, column in features.items()}
        known = {name: column for name, column in features.items() if not columns.is_missing(column)[watched].all()}
        if not known:
            return None
        inputs = describe_inputs(SERVICE, definitions, known)
        vocabularies = {
            vocabulary: frequent_terms([known[name][watched]], 1, _MOST_TERMS)  # type: ignore[list-item]
            for name, vocabulary in inputs.texts.items()
        }
        return cls(inputs, vocabularies, inputs.encode(known, len(watched), vocabularies))


def check_content(plan: Plan) -> None:
    """A video's vector is made once, for every user and time, and must be there before it has any watch."""
    definitions = plan.definitions
    for feature in plan.features:
        for name in definitions.needs([feature]):
            view = definitions.view_of[name]
            is_of_video = not isinstance(view, StoredView) or (
                view.table != "events" and all(key.name == "video_id" or key.table == "videos" for key in view.keys)
            )
            is_timed = isinstance(view, TransformView) and REQUEST_TIME in view.inputs
            if not is_of_video or is_timed or name in definitions.context:
                raise NextwatchError(
                    f"The service '{SERVICE}' lists {definitions.ref(feature)}, which depends on events, the user or "
                    "the request. It describes a video by itself. Move that feature to 'ranking'."
                )


def unfilled_vectors(past: History, definitions: Definitions) -> set[str]:
    """The vector features that no row has a value for. No model reads them, so declaring them costs nothing."""
    unfilled = set()
    for view in definitions.stored:
        for name, vector in view.features.items():
            if isinstance(vector, Vector):
                length = f"len({history.value(view.table, vector.column, vector.reads)})"
                given, usable = duck.row(
                    past.db,
                    f"""SELECT count(*), count(*) FILTER ({length} = {vector.size})
                        FROM {past.scan(view.table, [vector.column])} WHERE {duck.name(vector.column)} <> '[]'""",
                )
                if usable < given:
                    logger.warning(
                        "%s of the %s values of %s are not lists of %d numbers, so %s is missing for them.",
                        *(f"{given - usable:,}", f"{given:,}", vector.column, vector.size, definitions.ref(name)),
                    )
                if not usable:
                    unfilled.add(name)
    return unfilled
