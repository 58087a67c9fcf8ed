"""What the service `filters` says of a candidate."""

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features.columns import Columns

# The features that the scorer acts on, which the service can list.
FILTERS = ("times_watched", "times_disliked", "available")


def reasons_to_drop(features: Columns) -> dict[str, NDArray[np.bool_]]:
    """The rows that each reason holds for. The service may lack any feature, and a missing value drops nothing."""
    watched, disliked, available = (np.asarray(features.get(name, np.nan)) for name in FILTERS)
    return {"watched": watched > 0, "disliked": disliked > 0, "unavailable": available == 0}
