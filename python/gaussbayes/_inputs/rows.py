"""From what users pass as X to what the model layer takes, without copying X."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from .._engine.rows import Columns, Converted, Rows
from .._support import Array
from .lists import as_lists, joined

#: The containers that are known not to be frames or series.
PLAIN = (np.ndarray, list, tuple)


def as_rows(X: Any, *, accept_sparse: bool = False) -> tuple[Rows, Array | None]:
    """Return X as rows of real numbers, and its column names. The cells are not looked at."""
    is_sparse = accept_sparse and hasattr(type(X), "tocsr")
    if is_sparse and X.ndim == 2 and X.shape[1] and X.dtype.kind in "biuf":
        return X.tocsr(), None
    names = None
    if not isinstance(X, PLAIN):
        from . import frames

        if (frame := frames.as_frame(X)) is not None:
            if accept_sparse and frames.is_all_sparse(frame):
                return X.sparse.to_coo().tocsr(), frames.column_names(frame)
            X, names = frames.frame_rows(frame)
        elif (lists := as_lists(X)) is not None:  # A series of lists is a matrix, without names.
            return joined([lists.numbers(None)]), None
    return X if isinstance(X, Columns) else _as_matrix(X, accept_sparse), names


def _filled(cells: np.ma.MaskedArray[Any, Any]) -> Array:
    return np.ma.filled(cells.astype(np.float64), np.nan)


def _as_matrix(X: Any, accept_sparse: bool) -> Rows:
    if isinstance(X, np.ma.MaskedArray):  # A masked cell is a missing one.
        if X.ndim == 2 and X.dtype.kind in "biuf" and np.ma.is_masked(X):
            return Columns([Converted(column, _filled) for column in X.T])
        X = _filled(X) if np.ma.is_masked(X) else X.data
    if hasattr(type(X), "tocsr"):
        return refused_or_repaired(X, accept_sparse=accept_sparse and "csr")
    matrix = np.asarray(X)
    if matrix.dtype == object:
        with suppress(TypeError, ValueError):
            matrix = matrix.astype(np.float64)
    if matrix.ndim != 2 or not matrix.shape[1] or matrix.dtype.kind not in "biuf":
        refused_or_repaired(matrix)
        raise ValueError(f"X must hold real numbers, but its dtype is {matrix.dtype}.")
    return matrix


def refused_or_repaired(X: Any, **options: Any) -> Any:
    """Hand unusual input to scikit-learn, whose messages programs expect of an estimator."""
    from sklearn.utils import check_array

    return check_array(X, ensure_all_finite=False, ensure_min_samples=0, input_name="X", **options)


def picked_by_name(X: Any, names: list[str]) -> Any:
    """Return the columns of a frame that has all these features, and anything else as it is."""
    if isinstance(X, PLAIN):
        return X
    from . import frames

    return frames.picked_by_name(X, names)
