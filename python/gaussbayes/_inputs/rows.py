"""From what users pass as X to what the model layer takes, without copying X."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._engine.rows import Columns, Converted, Rows
from .._support import Array
from .lists import as_lists, joined
from .validation import NUMPY, PLAIN, Validation


def as_rows(
    X: Any, validation: Validation = NUMPY, *, accept_sparse: bool = False
) -> tuple[Rows, Array | None]:
    """Return X as rows of real numbers, and its column names. The cells are not looked at."""
    is_csr = accept_sparse and hasattr(type(X), "tocsr") and X.format == "csr"
    if is_csr and X.ndim == 2 and all(X.shape) and X.dtype.kind in "biuf":
        return X, None  # The checks below would take longer than scoring a few documents.
    names = None
    if not isinstance(X, PLAIN):
        from . import frames

        if (frame := frames.as_frame(X)) is not None:
            if accept_sparse and frames.is_all_sparse(frame):
                X, names = X.sparse.to_coo(), frames.column_names(frame)
            else:
                X, names = frames.frame_rows(frame)
        elif (lists := as_lists(X)) is not None:  # A series of lists is a matrix, without names.
            return joined([lists.numbers(None)]), None
    return X if isinstance(X, Columns) else _as_matrix(X, validation, accept_sparse), names


def _filled(cells: np.ma.MaskedArray[Any, Any]) -> Array:
    return np.ma.filled(cells.astype(np.float64), np.nan)


def _as_matrix(X: Any, validation: Validation, accept_sparse: bool) -> Rows:
    if isinstance(X, np.ma.MaskedArray):  # A masked cell is a missing one.
        if X.ndim == 2 and X.dtype.kind in "biuf" and np.ma.is_masked(X):
            return Columns([Converted(column, _filled) for column in X.T])
        X = _filled(X) if np.ma.is_masked(X) else X.data
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return np.asarray(X)
    X = validation.to_matrix(X, accept_sparse, True)
    if X.dtype.kind not in "biuf":
        if X.dtype.kind != "O":
            raise ValueError(f"X must hold real numbers, but its dtype is {X.dtype}.")
        X = X.astype(np.float64)
    return X
