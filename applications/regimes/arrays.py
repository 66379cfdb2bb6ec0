"""The types of arrays, and of what users pass as prices and dates."""

import datetime
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

Prices: TypeAlias = pd.Series | pd.DataFrame | ArrayLike
Date: TypeAlias = str | int | datetime.date | np.datetime64
