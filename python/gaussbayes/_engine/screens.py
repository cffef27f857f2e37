"""Screens: quicker twins of a float64 plan, with a proved bound on how far their scores are off.

The back end answers a row from a screen only if no error within the bound could change its label,
or move a probability by 1e-3. docs/internals/screens.md has the proofs, in the same letters.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._support import Floats, cached, chunks
from . import forms
from .backend import Backend
from .forms import Epilogue, ErrorBound, Need, Plan

ROUNDOFF = 2.0**-24
#: The errors in a deviance and in a probability that float32 values may have.
DEVIANCE_ERROR, PROBABILITY_ERROR = 1 / 8, 1e-3

# Covers the terms of higher order, float64's own error, and the rounding of the bound itself.
_MARGIN = 1 + 1 / 16
# The limits within which that holds, and underflow is covered by `_FLOOR` for each feature.
_MOST_TERMS = 1 << 16
_LARGEST_RELATIVE = 1 / 64
_LARGEST_FACTOR = 2.0**80
_SMALLEST_WEIGHT = 2.0**-100
_FLOOR = 2.0**-32
_MOST_CLASSES = 1 << 22
# Below these sizes, integers gain too little on float32 to repay rounding a row.
_QUANTIZED_CLASSES, _QUANTIZED_FEATURES, _QUANTIZED_WEIGHTS = 32, 16, 4096


class Screen(NamedTuple):
    """A plan with a bound, the typical sizes of its form's cells, and its bound for those."""

    plan: Plan
    sizes: Floats
    typical_error: float


def single_screen(plan: Plan, centre: Floats, spread: Floats, span: int) -> Screen | None:
    """Return the float32 twin of a plan, if it has one.

    Typical rows lie about ``spread`` from ``centre``; a wrong guess costs speed alone. The back end
    adds ``span`` terms before it starts a sum afresh.
    """
    with np.errstate(all="ignore"):
        rounded = centre.astype(np.float32).astype(np.float64)
        sizes = spread + np.abs(rounded - centre)
        sizes = np.where(sizes > 0, sizes, 1.0)
        twin = replace(plan, centre=rounded, single=True, precise=plan)
        match plan.form:
            case forms.Linear() | forms.Relative(forms.Linear()):
                return _linear_screen(twin, rounded - plan.centre, sizes, span)
            case forms.Diagonal() | forms.Triangular() | forms.Whitened():
                return _distance_screen(twin, rounded - plan.centre, sizes, span)
            case forms.Student(forms.Diagonal() | forms.Triangular() | forms.Whitened()):
                return _student_screen(twin, rounded - plan.centre, sizes, span)
    return None


def additions(terms: int, span: int) -> int:
    """Return the most additions that one term of a sum goes through."""
    return min(terms, span + math.ceil(terms / span))


def _weights(form: forms.Form) -> Floats:
    """Return the weights (K, features) of a linear form."""
    if isinstance(form, forms.Relative):
        return np.pad(_weights(form.inner), ((1, 0), (0, 0)))
    assert isinstance(form, forms.Linear)
    return form.weights


def _linear_screen(plan: Plan, shift: Floats, sizes: Floats, span: int) -> Screen | None:
    d, weights = len(shift), _weights(plan.form)
    bias = plan.bias + np.einsum(
        "kj,j->k", weights, np.r_[shift, shift**2] if plan.squares else shift
    )
    if plan.squares:
        weights = np.hstack([weights[:, :d] + 2 * shift * weights[:, d:], weights[:, d:]])
    is_relative = isinstance(plan.form, forms.Relative)
    form = forms.Relative(forms.Linear(weights[1:])) if is_relative else forms.Linear(weights)
    plan = replace(plan, form=form, bias=bias)
    return _bounded_linear(plan, weights, sizes, additions(weights.shape[1], span))


def _bounded_linear(plan: Plan, weights: Floats, sizes: Floats, additions: int) -> Screen | None:
    d = len(sizes)
    largest = np.maximum(weights.max(axis=0), -weights.min(axis=0))
    largest = np.where(largest > 0, np.maximum(largest, _SMALLEST_WEIGHT), 0)
    of_cells, of_squares = largest[:d], largest[d:] if plan.squares else np.zeros(d)
    gamma = (additions + 6) * ROUNDOFF
    # |z| <= (z^2 / size + size) / 2
    bound = ErrorBound(
        np.sqrt(gamma * (of_cells / sizes / 2 + of_squares)),
        (gamma * of_cells * sizes / 2 + ROUNDOFF * of_squares * sizes**2).sum(),
        0.0,
    )
    return finished_screen(plan, bound, sizes, largest.max(), 0)


def _distance_screen(
    plan: Plan, shift: Floats, sizes: Floats, span: int, tilt: float = 1.0
) -> Screen | None:
    """A ``tilt`` above 1 trades absolute error for relative."""
    d, form = len(shift), plan.form
    # The whitened row is off by at most gamma (gain |z / sizes| + offset).
    if isinstance(form, forms.Diagonal):
        form = replace(form, means=form.means - shift)
        gamma, roundings = 2 * ROUNDOFF, additions(d, span) + 10
        gain, offset = 0.0, _longest(form.means * form.scales)
        used = form.scales[form.scales != 0]
        largest = np.abs(np.r_[used, 1 / used, form.means.ravel()]).max()
    else:
        if isinstance(form, forms.Triangular):
            gamma, roundings = (d + 5) * ROUNDOFF, d + 4
            form = replace(form, means=form.means - shift)
            gain, offset, largest = _whitener_sizes(form.whiteners, form.means, sizes)
        else:
            assert isinstance(form, forms.Whitened)
            terms = additions(d, span // 2) if d > 2 * span else d  # Only wide sums restart.
            gamma, roundings = (terms + 3) * ROUNDOFF, additions(d, span) + 4
            means = form.whitened_means - np.einsum("ij,j->i", form.whitener, shift)
            form = replace(form, whitened_means=means)
            gain, offset, largest = _whitener_sizes(form.whitener[None], np.zeros((1, d)), sizes)
            offset += _longest(means)
    # An error h there moves a distance D by at most (1 + 1 / t) h^2 + t D, for any t.
    typical = gain * math.sqrt(d) + offset
    t = tilt * gamma * typical / math.sqrt(d) + ROUNDOFF
    weight = gamma**2 * typical * (1 + 1 / t)
    relative = t + roundings * ROUNDOFF
    bound = ErrorBound(
        math.sqrt(weight * gain / math.sqrt(d)) / sizes if gain else np.empty(0),
        weight * offset + relative * max(-plan.bias.min(), 0),
        relative,
    )
    return finished_screen(
        replace(plan, form=form),
        bound,
        sizes,
        largest,
        d + np.median(plan.bias[plan.bias < np.inf]),
    )


def _student_screen(plan: Plan, shift: Floats, sizes: Floats, span: int) -> Screen | None:
    """An error E + r D in D moves p log(1 + D / df) by at most p (E / df + r) / (1 - r)."""
    form = plan.form
    assert isinstance(form, forms.Student)
    distances = replace(plan, form=form.inner, bias=np.zeros_like(plan.bias))
    inner = _distance_screen(distances, shift, sizes, span, math.sqrt(1 + len(shift) / form.df))
    if not (inner and (own := inner.plan.bound)):
        return None
    power = form.powers.max() / (1 - own.relative)
    constant = power * (own.constant / form.df + own.relative)
    bound = ErrorBound(own.scales * math.sqrt(power / form.df), constant, 24 * ROUNDOFF)
    plan = replace(plan, form=replace(form, inner=inner.plan.form))
    typical = power * math.log1p(len(shift) / form.df) + np.median(plan.bias[plan.bias < np.inf])
    return finished_screen(plan, bound, sizes, power, typical)


def _longest(vectors: Floats) -> float:
    return float(np.sqrt(np.square(vectors).sum(axis=-1).max()))


def _whitener_sizes(whiteners: Floats, means: Floats, sizes: Floats) -> Floats:
    """Return bounds on the 2-norm of |A| diag(sizes), on the length of |A| |mean|, and on cells."""
    found, reaches = [], np.abs(means).reshape(len(whiteners), -1, len(sizes)).max(axis=1)
    for span in chunks(len(whiteners), 8 * whiteners[0].size):
        matrices, reach = np.abs(np.tril(whiteners[span])), reaches[span]
        # No eigenvalue of B'B is above the largest (B'B v) / v, for any positive v.
        vectors = np.ones_like(reach)
        for _ in range(3):
            images = np.einsum("mij,mj->mi", matrices, vectors * sizes)
            images = np.einsum("mi,mij->mj", images, matrices) * sizes
            square = (images / vectors).max()
            vectors = images + images.mean(axis=1, keepdims=True) / 16 + _FLOOR
        offset = _longest(np.einsum("mij,mj->mi", matrices, reach + sizes / 1024))
        largest = np.maximum(matrices.max(), reach.max())
        found.append([np.sqrt(np.maximum(square, 1)), offset, largest])
    return np.asarray(np.max(found, axis=0))


def finished_screen(
    plan: Plan, bound: ErrorBound, sizes: Floats, largest: float, deviance: float
) -> Screen | None:
    """Add what every bound needs, unless the plan is beyond the limits of the proof."""
    features = len(plan.centre) * (1 + plan.squares)
    bound = ErrorBound(
        bound.scales * math.sqrt(_MARGIN),
        _MARGIN * (bound.constant + features * _FLOOR),
        _MARGIN * (bound.relative + 4 * ROUNDOFF),
    )
    error = (
        np.square(bound.scales * sizes[: len(bound.scales)]).sum()
        + bound.constant
        + bound.relative * deviance
    )
    unit = 1.0 if plan.costs is None else np.abs(plan.costs).max()
    holds = (
        features <= _MOST_TERMS
        and len(plan.bias) <= _MOST_CLASSES
        and bound.relative <= _LARGEST_RELATIVE
        and np.maximum(largest, sizes.max()) <= _LARGEST_FACTOR
        and 1e-200 < unit < 1e200
        and np.isfinite(error + plan.centre).all()
    )
    costs = None if plan.costs is None else plan.costs / unit
    return Screen(replace(plan, bound=bound, costs=costs), sizes, float(error)) if holds else None


def _expanded(plan: Plan) -> Plan | None:
    """Return a `Diagonal` plan as a linear one, unless that adds an error above the floor."""
    assert isinstance(plan.form, forms.Diagonal)
    means, precisions = plan.form.means, np.square(plan.form.scales)
    constants = (precisions * means * means).sum(axis=1)
    if not constants.max() < 2**17:
        return None
    form = forms.Linear(np.hstack([-2 * precisions * means, precisions]))
    return replace(plan, form=form, bias=plan.bias + constants, squares=True)


def quantized_screen(screen: Screen) -> Screen | None:
    """Return the 8-bit screen of labels to put before a float32 one, if it is linear and large."""
    single, spread = screen.plan, screen.sizes
    K, d = len(single.bias), len(spread)
    if K < _QUANTIZED_CLASSES or d < _QUANTIZED_FEATURES or K * d < _QUANTIZED_WEIGHTS:
        return None
    with np.errstate(all="ignore"):
        linear = _expanded(single) if isinstance(single.form, forms.Diagonal) else single
        if not (linear and isinstance(linear.form, forms.Linear | forms.Relative)):
            return None
        weights = _weights(linear.form)
        sizes = np.r_[spread, math.sqrt(3) * spread**2] if linear.squares else spread
        # These scales make the product of the lengths least, and a typical row's length 1.
        scales = np.sqrt(weights.std(axis=0) / sizes)
        scales = np.maximum(scales / _longest(scales * sizes), _SMALLEST_WEIGHT)
        if not scales.max() < _LARGEST_FACTOR:
            return None
        plan = replace(linear, form=forms.Quantized(weights, scales), precise=single)
        return _bounded_linear(plan, weights, spread, 4)


# Making the form takes as long as scoring 2 d rows, which only narrow rows are sure to repay.
_WIDEST = 512
_LARGEST_SIZE = 2.0**20


def quadratic_screen(backend: Backend, screen: Screen) -> Screen | None:
    """Return the twin of a float32 screen of two distances. Only its posteriors are right."""
    single, sizes, d = screen.plan, screen.sizes, len(screen.sizes)
    form, precise = single.form, single.precise
    if not (isinstance(form, forms.Triangular) and precise and len(form.means) == 2):
        return None
    in_range = sizes.min() > 1 / _LARGEST_SIZE and sizes.max() < _LARGEST_SIZE
    if d > _WIDEST or form.subtract_first or not (in_range and np.isfinite(single.bias).all()):
        return None
    whiteners = np.tril(form.whiteners)
    precisions = np.array([backend.multiply(A.T, A) for A in whiteners])
    pulls = np.einsum("kij,kj->ki", precisions, form.means)
    constants = np.einsum("kj,kj->k", pulls, form.means) + single.bias
    difference = precisions[1] - precisions[0]
    lower, slopes = np.tril(difference) + np.tril(difference, -1), -2 * (pulls[1] - pulls[0])

    # With v = z / sizes, |v_i v_j| <= (v_i^2 + v_j^2) / 2 and |v_j| <= (v_j^2 + 1) / 2.
    of_pairs, of_cells = np.abs(lower) * np.outer(sizes, sizes), np.abs(slopes) * sizes / 2
    gamma, floor = (2 * d + 8) * ROUNDOFF, d * 2.0**-44
    weights = gamma * ((of_pairs.sum(axis=0) + of_pairs.sum(axis=1)) / 2 + of_cells) + floor
    # However little they differ, float64 rounds the whole distances.
    in_float64 = (d + 4) * 2.0**-49 * np.square(whiteners * sizes).sum()
    reach = (np.abs(form.means).max(axis=0) + 2 * np.abs(single.centre - precise.centre)) / sizes
    constant = gamma * of_cells.sum() + d * floor + in_float64 * np.square(reach).sum()
    bound = ErrorBound(
        np.sqrt(weights + in_float64) / sizes, constant + 2.0**-50 * np.abs(single.bias).sum(), 0.0
    )
    plan = replace(
        single, form=forms.Relative(forms.Quadratic(lower, slopes)), bias=constants - constants[0]
    )
    return finished_screen(plan, bound, sizes, np.abs(np.c_[lower, slopes]).max(), 0)


# With a larger error in a typical deviance, too many labels would be in doubt.
_LARGEST_LABEL_ERROR = 8.0
# Correlations loosen the bound of a quadratic form sooner than that of two distances.
_LARGEST_QUADRATIC_ERROR = 0.5
_TRIAL_ROWS = 32


class Screens:
    """A float64 plan and its screens, none of which is made before it is needed.

    Typical rows lie about ``spread`` from ``centre``, and ``draw(n, generator)`` makes some up.
    A wrong idea of them costs speed alone. There are no screens without a spread, or on a back end
    without shortcuts. Unless the plan ``has_classes``, its scores are yet to be added up.
    """

    def __init__(
        self,
        backend: Backend,
        plan: Plan,
        centre: Floats,
        spread: Floats | None,
        draw: Callable[[int, np.random.Generator], Floats] | None = None,
        *,
        has_classes: bool = True,
    ) -> None:
        self._backend, self._plan, self._has_classes = backend, plan, has_classes
        self._centre, self._spread, self._draw = centre, spread, draw

    def first(self, need: Need, single: bool) -> Plan:
        """Return the quickest plan that pays, which leaves its doubtful rows to precise ones."""
        if not single:
            return self._plan
        if need is Need.LABELS:
            return self._for_labels
        return self._for_values if need is Need.DENSITY else self._for_posteriors

    @cached
    def _single(self) -> Screen | None:
        if self._spread is None or not (shortcuts := self._backend.shortcuts):
            return None
        return single_screen(self._plan, self._centre, self._spread, shortcuts.single_span)

    @cached
    def _quadratic(self) -> Screen | None:
        return self._single and quadratic_screen(self._backend, self._single)

    @cached
    def _for_labels(self) -> Plan:
        if self._quadratic and self._quadratic.typical_error < _LARGEST_QUADRATIC_ERROR:
            return self._quadratic.plan
        single = self._single
        if not single or single.typical_error > _LARGEST_LABEL_ERROR:
            return self._plan
        shortcuts = self._backend.shortcuts
        picks_least = self._has_classes and self._plan.costs is None
        is_quicker = picks_least and shortcuts and shortcuts.multiplies_integers
        return ((is_quicker and quantized_screen(single)) or single).plan

    @cached
    def _for_posteriors(self) -> Plan:
        return self._if_fit_for_values(self._quadratic) or self._for_values

    @cached
    def _for_values(self) -> Plan:
        return self._if_fit_for_values(self._single) or self._plan

    def _if_fit_for_values(self, screen: Screen | None) -> Plan | None:
        # A screen of values never gives up, so that a row gets the same bits in any batch.
        if not screen or screen.typical_error > DEVIANCE_ERROR / 2:
            return None
        if (2 * len(screen.plan.bias) + 64) * ROUNDOFF > PROBABILITY_ERROR:  # The softmax's own.
            return None
        is_fine = screen.typical_error < 3 * PROBABILITY_ERROR
        return screen.plan if is_fine or self._passes_trial(screen) else None

    def _passes_trial(self, screen: Screen) -> bool:
        """Return whether most typical rows are sure enough of their class to afford its error."""
        generator = np.random.default_rng(0)
        if self._draw:
            rows = self._draw(_TRIAL_ROWS, generator)
        else:
            rows = generator.normal(self._centre, screen.sizes, (_TRIAL_ROWS, len(self._centre)))
        values = np.empty((_TRIAL_ROWS, len(screen.plan.bias)), np.float32)
        alone = self._backend.pack(screen.plan)
        doubtful = alone(Epilogue.PROBABILITIES, rows, values, None, None, 1)
        return doubtful is None or len(doubtful) <= _TRIAL_ROWS / 3
