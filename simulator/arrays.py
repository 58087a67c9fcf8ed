"""Array types. Users, videos, channels, topics and languages are row numbers inside the simulator."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

# In place of a row number: no video, no topic, no query.
NONE = -1
