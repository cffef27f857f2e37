"""Models whose scores are linear in the row."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._engine import forms
from .._engine.backend import Backend
from .._engine.rows import Rows, is_sparse
from .._engine.running import GapPlans, PlanRunner, Runner
from .._engine.screens import Screens
from .._support import Array, Floats, cached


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


class LinearScores(Runner):
    """The log joint ``(x - centre) @ slopes.T + intercepts``, with slopes of shape (K, d).

    ``spread`` is about how far each feature lies from the centre; without it, arithmetic is always
    float64. ``marginal`` gives the model for a mask of observed features, where rows may hold NaN.
    """

    def __init__(
        self,
        backend: Backend,
        slopes: Floats,
        intercepts: Floats,
        centre: Floats,
        spread: Floats | None = None,
        marginal: Callable[[Array], Runner] | None = None,
        nan_advice: str = "",
        gap_plans: GapPlans | None = None,
    ) -> None:
        super().__init__(backend, marginalizes=marginal is not None, nan_advice=nan_advice)
        self.slopes, self.intercepts, self.centre = slopes, intercepts, centre
        self._spread, self._marginal, self._gap_plans = spread, marginal, gap_plans
        self._screens: dict[bool, Screens] = {}

    def intercepts_about(self, centre: Floats) -> Floats:
        """Return the intercepts of the same scores, measured from another centre."""
        return np.asarray(self.intercepts + np.einsum("kj,j->k", self.slopes, centre - self.centre))

    def plan(self, need: forms.Need, single: bool) -> forms.Plan:
        relative = need is not forms.Need.DENSITY
        if relative not in self._screens:
            plan = linear_plan(self.slopes, self.intercepts, self.centre, relative=relative)
            self._screens[relative] = Screens(self.backend, plan, self.centre, self._spread)
        return self._screens[relative].first(need, single)

    def for_rows(self, X: Rows) -> Runner:
        return self._on_sparse_rows if is_sparse(X) else self

    @cached
    def _on_sparse_rows(self) -> Runner:
        origin = np.zeros_like(self.centre)  # Sparse rows cannot be centred.
        form = forms.SparseLinear(np.ascontiguousarray(-2 * self.slopes.T))
        return PlanRunner(
            self.backend, forms.Plan(form, origin, -2 * self.intercepts_about(origin))
        )

    @property
    def gap_plans(self) -> GapPlans | None:
        return self._gap_plans

    def marginal(self, observed: Array) -> Runner:
        assert self._marginal is not None
        return self._marginal(observed)

    def nbytes(self) -> int:
        return 4 * self.slopes.nbytes
