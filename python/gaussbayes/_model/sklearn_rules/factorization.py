"""Square roots of covariances: by Cholesky where that is safe, and else from the rows.

scikit-learn decomposes the rows themselves. A covariance has squared their condition number, so
it serves only where its smallest directions are clear of both rounding and ``tol``.
"""

from __future__ import annotations

import numpy as np

from ..._engine.backend import Backend, Sample
from ..._engine.rows import as_dense
from ..._stats.moments import diagonals
from ..._support import CHUNK_CELLS, Floats, spans

EPSILON = float(np.finfo(np.float64).eps)
#: An eigenvalue of a correlation matrix that is this large is known to about nine digits.
WELL_KNOWN = 1e-6


def whiteners_above(backend: Backend, matrices: Floats, floors: Floats) -> Floats | None:
    """Return the whiteners of (m, d, d) if each S - diag(floors) is positive definite."""
    whiteners = backend.invert_cholesky(matrices)
    # The trace of diag(floors) S^-1 bounds its eigenvalues, which nearly always settles it.
    traces = (np.einsum("mij,mij->mj", whiteners, whiteners) * floors).sum(axis=1)
    if np.isnan(traces).any():
        return None
    lowered = matrices[traces >= 1]
    if len(lowered):
        diagonals(lowered)[:] -= floors[traces >= 1]
        if np.isnan(backend.invert_cholesky(lowered)).any():
            return None
    return whiteners


def triangular(root: Floats) -> Floats:
    """Return the upper triangular R with the same R' R."""
    return np.asarray(np.linalg.qr(root, mode="r"))


def scatter_root(sample: Sample, means: Floats) -> Floats:
    """Return R, of at most d rows, with R' R the scatter of the rows about their classes' means."""
    d = sample.X.shape[1]
    used, root = np.flatnonzero(sample.codes >= 0), np.empty((0, d))
    for span in spans(len(used), max(CHUNK_CELLS // d, 8 * d)):
        rows = used[span]
        root = np.concatenate([root, as_dense(sample.X[rows]) - means[sample.codes[rows]]])
        if len(root) > d:
            root = triangular(root)
    return root


def principal_axes(root: Floats) -> tuple[Floats, Floats]:
    """Return the singular values of a matrix, largest first, and its right vectors as columns."""
    from scipy.linalg import svd

    _, sizes, axes = svd(root, full_matrices=False, check_finite=False)
    return sizes, axes.T
