"""Plans made from plans: tempered, folded into classes, or behind a front.

A temperature goes into the coefficients where it can. The result is then a form of the same kind,
which scores and screens as quickly as before.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from .._support import Array, Floats
from . import forms
from .forms import ErrorBound, Form, Front, Plan, Warp
from .screens import ROUNDOFF


def linear_plan(
    slopes: Floats, intercepts: Floats, centre: Floats, *, relative: bool
) -> forms.Plan:
    """Return the plan of linear log joints.

    If they need only be right ``relative`` to each other, the first class takes no arithmetic.
    """
    if not relative or len(slopes) == 1:
        return forms.Plan(forms.Linear(-2 * slopes), centre, -2 * intercepts)
    form = forms.Relative(forms.Linear(2 * (slopes[0] - slopes[1:])))
    return forms.Plan(form, centre, 2 * (intercepts.max() - intercepts))


def tempered(plan: Plan, temperature: float) -> Plan:
    """Return the float64 plan whose log joint is this one's divided by the temperature."""
    if temperature == 1:
        return plan
    return replace(
        plan,
        form=_scaled(plan.form, 1 / temperature),
        bias=plan.bias / temperature,
        offset=plan.offset / temperature,
        temperature=temperature,
    )


def stretched(form: Form, factors: Floats) -> Form | None:
    """Return the form of squared distances times a factor for each class, if there is one."""
    roots = np.sqrt(factors)[:, None]
    match form:
        case forms.Diagonal(means, scales):
            return forms.Diagonal(means, scales * roots)
        case forms.Triangular(whiteners) if len(factors) in (1, len(whiteners)):
            return replace(form, whiteners=whiteners * roots[:, None])
        case forms.Whitened(whitener, means) if len(factors) == 1:
            return forms.Whitened(whitener * roots, means * roots)
    return None


def _scaled(form: Form, factor: float) -> Form:
    match form:
        case forms.Linear(weights):
            return forms.Linear(weights * factor)
        case forms.Table(sizes, values):
            return forms.Table(sizes, values * factor)
        case forms.DiagonalWithGaps(means, scales, constants):
            return forms.DiagonalWithGaps(means, scales * factor**0.5, constants * factor)
        case forms.Student():
            return replace(form, powers=form.powers * factor)
        case forms.Sum(left, right):
            return forms.Sum(_scaled(left, factor), _scaled(right, factor))
        case forms.Relative() | forms.Supported():
            return replace(form, inner=_scaled(form.inner, factor))
    return stretched(form, np.array([factor])) or forms.Scaled(form, factor)


def owners_of(sizes: Array) -> Array:
    """Return the class of each component, where class k owns the next ``sizes[k]``."""
    return np.repeat(np.arange(len(sizes)), sizes)


def spans_of(sizes: Array) -> list[slice]:
    """Return the components of each class."""
    ends = np.cumsum(sizes)
    return list(map(slice, (ends - sizes).tolist(), ends.tolist()))


def folded_and_tempered(plan: Plan, sizes: Array, costs: Floats | None, temperature: float) -> Plan:
    """Return the plan that adds up each class's components, and then applies the temperature.

    Its ``precise`` plan is still theirs. docs/internals/methods.md proves the wider bound.
    """
    form, bound, most = plan.form, plan.bound, int(sizes.max())
    if bound:
        more = 2 * bound.relative * math.log(most) + (2 * most + 128) * ROUNDOFF
        scales, constant = bound.scales / temperature**0.5, (bound.constant + more) / temperature
        bound = ErrorBound(scales, constant, bound.relative + 4 * ROUNDOFF)
    form, bias = forms.Mixture(form, sizes, plan.bias), np.zeros(len(sizes))
    return tempered(replace(plan, form=form, bias=bias, costs=costs, bound=bound), temperature)


def part_of(plan: Plan, span: slice) -> Plan:
    """Return a plan of squared distances for some of its Gaussians alone."""
    form: forms.Form
    match plan.form:
        case forms.Diagonal(means, scales):
            form = forms.Diagonal(means[span], scales[span])
        case forms.Whitened(whitener, means):
            form = forms.Whitened(whitener, means[span])
        case forms.Triangular(whiteners, means, subtract_first):
            own = whiteners[span] if len(whiteners) > 1 else whiteners
            form = forms.Triangular(own, means[span], subtract_first)
        case other:
            raise TypeError(f"not a form of distances: {type(other).__name__}")
    return Plan(form, plan.centre, plan.bias[span], plan.offset)


def behind(front: Front, plan: Plan) -> Plan:
    """Return the plan for whole rows, given one for the front's features and all its screens."""
    return replace(plan, front=front, precise=plan.precise and behind(front, plan.precise))


def log_jacobian(warp: Warp) -> Plan:
    """Return the plan whose one raw score is the sum of the log slopes at a row's cells."""
    d, steps = len(warp.knots), Warp(warp.knots, np.log(warp.slopes), np.zeros_like(warp.slopes))
    total = Plan(forms.Linear(np.ones((1, d))), np.zeros(d), np.zeros(1))
    return behind(Front(np.zeros(d), steps), total)
