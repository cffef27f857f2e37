"""The forms of calibrated models in NumPy."""

from __future__ import annotations

import numpy as np

from .._support import Array
from . import forms
from .numpy_forms import Kernel, compile_form


@compile_form.register
def _scaled(form: forms.Scaled, dtype: type) -> Kernel:
    inner, factor = compile_form(form.inner, dtype), float(form.factor)
    return lambda X: inner(X) * factor


@compile_form.register
def _student(form: forms.Student, dtype: type) -> Kernel:
    inner = compile_form(form.inner, dtype)
    powers: Array = form.powers.astype(dtype)[:, None]

    def score(X: Array) -> Array:
        scores = inner(X)
        scores[:, ~np.isfinite(scores.sum(axis=0))] = np.nan
        scores *= 1 / form.df
        np.log1p(scores, out=scores)
        scores *= powers
        return scores

    return score


@compile_form.register
def _student_with_gaps(form: forms.StudentWithGaps, dtype: type) -> Kernel:
    inner = compile_form(form.inner, dtype)
    gaussian = form.gaussian and compile_form(form.gaussian, dtype)

    def score(X: Array) -> Array:
        counts, distances = (~np.isnan(X) & (form.active == 1)).sum(axis=1), inner(X)
        scores = (form.df + counts) * np.log1p(np.maximum(distances, 0) / form.df)
        if gaussian:
            scores += gaussian(X) - distances + form.constants[counts]
        return np.where(distances < form.limit, scores, np.nan)

    return score
