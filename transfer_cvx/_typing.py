"""Type names shared by every layer."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
