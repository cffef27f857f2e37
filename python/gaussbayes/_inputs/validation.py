"""What becomes of input that is neither a plain array nor a frame."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._support import Array

#: The containers that are known not to be frames or series.
PLAIN = (np.ndarray, list, tuple)


class Validation(NamedTuple):
    """The estimators use scikit-learn's functions, whose errors programs expect of them."""

    #: Takes X, whether it may be sparse, and whether objects have to be numbers.
    to_matrix: Callable[[Any, bool, bool], Any]
    column_to_vector: Callable[[Array], Array]
    picks_columns: bool  # Whether a frame may have other columns too, and any order.


def _to_matrix(X: Any, accept_sparse: bool, numeric: bool) -> Any:
    if hasattr(X, "tocsr") and not accept_sparse:
        raise TypeError("Sparse data was passed for X, but dense data is required.")
    X = X.tocsr() if hasattr(X, "tocsr") else np.asarray(X)
    if X.ndim != 2 or not X.shape[1]:
        raise ValueError(f"X must have rows and columns, but its shape is {X.shape}.")
    return X


NUMPY = Validation(_to_matrix, np.ravel, picks_columns=True)
