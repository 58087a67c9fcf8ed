"""The kinds of array that the stages hand to each other."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Vectors = NDArray[np.float32]
# Indices into another array.
Places = NDArray[np.intp]
