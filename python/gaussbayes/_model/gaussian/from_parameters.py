"""Known parameters, dressed as the statistics that would give them."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._stats.arguments import as_numbers
from ..._stats.moments import Moments, diagonals, standardized
from ..._support import Array, Floats

# On a unit diagonal: room for parameters that were rounded, or computed in float32.
_TOLERANCE = 1e-6


def moments_from_parameters(centres: Floats, covariances: Any, order: Array) -> Moments:
    """Check the parameters, and return moments of weight 1 with the classes put in ``order``."""
    matrices = as_numbers(covariances, "covariances")
    if centres.ndim != 2 or not centres.size:
        raise ValueError(
            f"means must have shape (K, d), with a row for each class, not {centres.shape}."
        )
    K, d = centres.shape
    if len(order) != K:
        raise ValueError(f"means has {K} rows, but classes names {len(order)} classes.")
    if matrices.shape not in ((d, d), (K, d, d)):
        raise ValueError(
            f"covariances must have shape {(d, d)} or {(K, d, d)}, not {matrices.shape}."
        )
    shared = matrices.ndim == 2
    matrices = matrices[None] if shared else matrices[order]
    scaled = standardized(matrices)
    if np.abs(scaled - scaled.swapaxes(1, 2)).max() > _TOLERANCE:
        raise ValueError("covariances must be symmetric.")
    if diagonals(matrices).min() < 0 or np.linalg.eigvalsh(scaled).min() < -_TOLERANCE:
        raise ValueError("covariances must be positive semi-definite.")
    scatter = (matrices + matrices.swapaxes(1, 2)) * ((K if shared else 1) / 2)
    return Moments("pooled" if shared else "full", np.ones(K), np.ones(K), centres[order], scatter)
