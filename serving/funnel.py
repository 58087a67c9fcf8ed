"""What `explain` tells of each stage: how many videos it kept and dropped."""

import numpy as np
from numpy.typing import NDArray

from nextwatch.serving.answers import Stage
from nextwatch.store.catalogue import Catalogue

_EXAMPLES = 10


class Funnel:
    """A stage that runs again, as the filters do when a search widens, keeps its place and gets new counts."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._ids = catalogue.ids
        self._stages: dict[str, Stage] = {}

    def note(self, stage: str, kept: int, dropped: NDArray[np.integer]) -> None:
        """`dropped` are rows of the catalogue."""
        self._stages[stage] = Stage(stage, int(kept), len(dropped), self._ids.decode(dropped[:_EXAMPLES]).tolist())

    @property
    def stages(self) -> list[Stage]:
        return list(self._stages.values())
