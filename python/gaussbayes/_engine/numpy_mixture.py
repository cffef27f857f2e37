"""Mixtures in NumPy: their form, and the pass of EM."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .._support import Array, Floats, chunks
from . import forms
from .backend import Group, ScatterKind, SharedSums
from .numpy_forms import Kernel, compile_form
from .rows import Rows, as_dense


def _odds(deviances: Array, least: Array) -> Array:
    """Turn deviances into odds against the least, in place."""
    deviances -= least
    deviances *= -0.5
    # exp is slow where it underflows, and odds this small add nothing to the best one's 1.
    return np.asarray(np.exp(np.maximum(deviances, -80, out=deviances), out=deviances))


@compile_form.register
def _mixture(form: forms.Mixture, dtype: type) -> Kernel:
    inner, ends = compile_form(form.inner, dtype), np.cumsum(form.sizes)
    bias: Array = form.bias.astype(dtype)[:, None]

    def fold(X: Array) -> Array:
        classes = np.split(inner(X) + bias, ends[:-1])
        scores = np.array([deviances.min(axis=0) for deviances in classes])
        for deviances, least in zip(classes, scores, strict=True):
            if not form.nearest and len(deviances) > 1:
                finite = np.minimum(least, np.finfo(least.dtype).max)
                least -= 2 * np.log(_odds(deviances, finite).sum(axis=0))
        return scores

    # The caller sizes its chunks by the classes, and there may be many more components.
    return lambda X: np.hstack([fold(X[span]) for span in chunks(len(X), len(bias))])


def _shared_rows(
    X: Rows, weights: Floats | None, group: Group
) -> Iterator[tuple[Floats, Floats, Floats, Floats]]:
    """Yield chunks of a group's rows, their weights, shares (components, n) and deviances."""
    plan = group.plan
    form = compile_form(plan.form, np.float64)
    for span in chunks(len(group.rows), X.shape[1] + len(plan.bias)):
        picked = group.rows[span]
        rows = as_dense(X[picked])
        deviances = form(rows - plan.centre) + plan.bias[:, None]
        odds = _odds(deviances, least := deviances.min(axis=0))
        total = odds.sum(axis=0)
        each = np.ones(len(rows)) if weights is None else weights[picked]
        yield rows, each, odds / total, least - 2 * np.log(total)


def sum_shares(
    X: Rows, weights: Floats | None, groups: list[Group], least: float, kind: ScatterKind
) -> SharedSums:
    """Implement `Backend.sum_shares`."""
    count, d = sum(len(group.anchors) for group in groups), X.shape[1]
    totals, deviations, deviance, first = np.zeros(count), np.zeros((count, d)), 0.0, 0
    products = np.zeros(
        (count, d) if kind == "diagonal" else (count if kind == "full" else 1, d, d)
    )
    with np.errstate(all="ignore"):
        for group in groups:
            for rows, each, shares, deviances in _shared_rows(X, weights, group):
                deviance += float(each @ deviances)
                for c, (share, anchor) in enumerate(zip(shares, group.anchors, strict=True), first):
                    listed = np.flatnonzero(share > least)
                    roots, scaled = np.sqrt(share[listed] * each[listed]), rows[listed]
                    scaled -= anchor
                    scaled *= roots[:, None]
                    totals[c] += roots @ roots
                    deviations[c] += roots @ scaled
                    if kind == "diagonal":
                        products[c] += np.einsum("ij,ij->j", scaled, scaled)
                    else:
                        products[c if kind == "full" else 0] += scaled.T @ scaled
            first += len(group.anchors)
    return SharedSums(totals, deviations, products, deviance)
