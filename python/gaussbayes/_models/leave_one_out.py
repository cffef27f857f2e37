"""Leave-one-out posteriors in closed form."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._engine.backend import Sample
from .._engine.forms import Epilogue
from .._engine.plans import tempered
from .._engine.rows import Labelled, as_dense
from .._engine.running import Job
from .._stats.covariance import structure_of
from .._stats.downdate import Downdate, no_closed_form
from .._stats.estimate import takes_total_variances
from .._stats.moments import Moments, diagonals
from .._support import Floats, class_names, new_result, spans

# Bounds the copy of a frame's columns that have to be converted.
_SLAB_CELLS = 1 << 22


def leave_one_out(fit: Any, sample: Sample, n_jobs: int | None) -> Floats:
    """Return the (n, K) posteriors of the training rows, each from the fit without it.

    A row with gaps, which has the code -1, was never in the fit.
    """
    _check(fit, sample)
    X, codes, _, K = sample
    model, estimate = fit.posterior, fit.solution.estimate
    scatter = structure_of(fit.settings).scatter(fit.moments)
    downdate = Downdate(
        fit.moments.weights,
        model.gaussians.means,
        scatter,
        model.gaussians.log_priors,
        fit.settings,
        estimate,
        n_jobs,
    )
    plan = structure_of(fit.settings).left_out_plan(downdate, model.gaussians.covariance)
    if plan is None:
        raise no_closed_form("for this covariance structure")
    job = Job(Epilogue.PROBABILITIES, new_result((len(codes), K), np.float64), None, None, n_jobs)
    scorer, rows = fit.backend.pack(tempered(plan, fit.calibration.temperature)), Labelled(X, codes)
    for span in spans(len(codes), max(1, _SLAB_CELLS // X.shape[1])):
        part = job.view(span)
        failed = scorer(job.epilogue, rows[span], part.values, None, None, n_jobs)
        if failed is not None:
            if len(fitted := failed[codes[span][failed] >= 0]):
                raise downdate.refusal(
                    as_dense(X[span][fitted]), codes[span][fitted], fit.schema.classes
                )
            ordinary = job.blank(len(failed))
            model.run(ordinary, X[span][failed])
            part.put(failed, ordinary)
    return np.asarray(job.values)


def _check(fit: Any, sample: Sample) -> None:
    settings, moments = fit.settings, fit.moments
    for applies, reason in (
        (not fit.from_rows, "for a model made by from_parameters"),
        (not np.array_equal(moments.weights, moments.counts), "with sample weights"),
        (
            fit.by_em or fit.statistics is not fit.moments,
            "for a model that was fitted on rows with gaps",
        ),
        (settings.shrinkage != 0, "with shrinkage"),
        (fit.deciding is not fit.uncalibrated, "with a reduced rank"),
        (fit.calibration.df is not None, "for Student-t densities"),
        (fit.solution.singular.any(), "for a singular covariance"),
    ):
        if applies:
            raise no_closed_form(reason)
    seen = Moments.of(fit.backend, sample, "diagonal")
    slack = 1e-6 * np.sqrt(fit.solution.covariance.variances) + 1e-12 * np.abs(moments.means)
    if (seen.weights != moments.weights).any() or (
        np.abs(seen.means - moments.means) > slack
    ).any():
        raise ValueError(
            "leave_one_out needs exactly the rows that the model was fitted on, without weights, "
            "but these have other class counts or means."
        )
    names = class_names(fit.schema.classes)
    if (moments.weights == 1).any():
        raise no_closed_form(f"for {names[(moments.weights == 1).argmax()]}, which has one row")
    if takes_total_variances(settings):
        pairs = (moments.weights == 2) & ~diagonals(moments.stacked_scatter()).any(axis=1)
        if pairs.any():
            raise no_closed_form(f"when leaving out a row leaves {names[pairs.argmax()]} with one")
