"""From ``sample_weight`` to a vector."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._support import Floats


def as_weights(
    sample_weight: Any, n_rows: int, *, allow_all_zero: bool = False, allow_negative: bool = False
) -> Floats | None:
    """Return the weights as a float64 vector, or None if there are none."""
    if sample_weight is None:
        return None
    if np.ma.is_masked(sample_weight):
        row = int(np.ma.getmaskarray(sample_weight).argmax())
        raise ValueError(f"Input sample_weight contains NaN or a missing weight at row {row}.")
    try:
        weights = np.asarray(sample_weight)
        if weights.dtype.kind not in "biufO":
            raise TypeError
        weights = weights.astype(np.float64, copy=False)
    except (TypeError, ValueError):
        raise ValueError("sample_weight must hold real numbers.") from None
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have shape ({n_rows},), one weight for each row of X, not "
            f"{weights.shape}."
        )
    if allow_negative and np.isfinite(weights).all() and weights.sum():
        return weights
    largest = weights.max()
    if not (weights.min() >= 0 and largest < np.inf):
        row = int((~(np.isfinite(weights) & (weights >= 0))).argmax())
        raise ValueError(
            f"sample_weight must be finite and not negative, but is {weights[row]} at row {row}."
        )
    if largest == 0 and not allow_all_zero:
        raise ValueError("sample_weight is zero for every row. Some weight has to be non-zero.")
    return weights
