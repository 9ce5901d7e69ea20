"""The argument `sample_weight`."""

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Floats, as_array


def checked_weights(sample_weight: ArrayLike, count: int) -> Floats:
    weights = as_array(np.asarray(sample_weight), "sample_weight").astype(np.float64)
    if weights.shape not in ((), (count,)):
        raise ValueError(
            f"sample_weight must have one weight for each of {count} samples, but has shape {weights.shape}"
        )
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise ValueError("sample_weight must be finite and not negative, and not every weight may be zero")
    return np.broadcast_to(weights, count)
