"""The leave-one-out forms in NumPy. As there, scores are (K, n)."""

from __future__ import annotations

import numpy as np

from .._support import Array, Floats
from . import forms
from .numpy_forms import Kernel, compile_form


def _split(removal: forms.Removal, rows: Array) -> tuple[Floats, Array, Floats]:
    """Return the features, the classes, and the residuals: NaN for a row that is too large."""
    X, own = rows[:, :-1], np.maximum(rows[:, -1], 0).astype(np.intp)
    residuals = X - removal.means[own]
    residuals[np.einsum("ij,ij->i", residuals, residuals) >= removal.limits[own]] = np.nan
    return X, own, residuals


@compile_form.register
def _full(form: forms.LeftOutFull, dtype: type) -> Kernel:
    removal, others = form.removal, compile_form(form.others, dtype)
    to_own, leverages = (part and compile_form(part, dtype) for part in (form.own, form.leverages))

    def left_after(lost: Floats) -> Floats:
        return np.where(lost < 1 - removal.least, 1 - lost, np.nan)

    def score(rows: Array) -> Array:
        X, own, residuals = _split(removal, rows)
        at_own, stretch, scores = (own, np.arange(len(own))), removal.stretches[own], others(X)
        own_leverage = (to_own(X) if to_own else scores)[at_own] + residuals[:, 0] * 0
        if form.between is not None:
            leverage = leverages(residuals) if leverages else own_leverage
            gain = stretch * form.gains[: None if leverages else 1, None]
            cross, left = (scores + leverage - form.between[own].T) / 2, left_after(gain * leverage)
            scores += gain / left * cross**2 + np.log(left)
        left = left_after(removal.gains[own] * stretch * own_leverage)
        scores[at_own] = stretch**2 * own_leverage / left + np.log(left) + removal.shifts[own]
        return scores

    return score


@compile_form.register
def _diagonal(form: forms.LeftOutDiagonal, dtype: type) -> Kernel:
    removal, others = form.removal, form.others and compile_form(form.others, dtype)

    def downdate(base: Floats, gain: Floats, removed: Floats) -> tuple[Floats, Floats]:
        """Return each row's precisions (n, d) and log determinant."""
        variances = np.maximum(base - gain * removed, form.floors)
        if not form.floors.all():
            variances[(form.floors == 0) & (variances <= removal.least * base)] = np.nan
        return form.active / variances, np.log(variances).sum(axis=1)

    def deviance(offsets: Floats, precisions: Floats, log_determinants: Floats) -> Floats:
        return np.asarray(np.einsum("ij,ij->i", offsets * precisions, offsets) + log_determinants)

    def score(rows: Array) -> Array:
        X, own, residuals = _split(removal, rows)
        stretch = removal.stretches[own, None]
        removed = stretch * residuals**2 * form.active
        if form.spherical:
            removed = removed.sum(axis=1, keepdims=True) / max(form.active.sum(), 1)
        scores = others(X) if others else np.empty((len(removal.means), len(X)))
        for k, mean in enumerate(() if others else removal.means):
            if k < len(form.bases):  # A shared covariance is downdated once.
                terms = downdate(form.bases[k], form.gains[k], removed)
            scores[k] = deviance(X - mean, *terms)
        terms = downdate(form.own_bases[own], removal.gains[own, None], removed)
        scores[own, np.arange(len(own))] = (
            deviance(stretch * residuals, *terms) + removal.shifts[own]
        )
        return scores

    return score
