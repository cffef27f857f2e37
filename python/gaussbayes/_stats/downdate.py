"""What leaving a row out does to the covariances.

Leaving out a row x of class c, with r = x - m_c and a = n_c / (n_c - 1), moves that mean to
x - a r and takes a r r' from the scatter. So each class k's covariance becomes ``B - g r r'``,
where B and g depend only on k and c. A full covariance then follows from the matrix determinant
lemma and Sherman-Morrison, which need nothing but distances under B.
"""

from __future__ import annotations

import numpy as np

from .._engine.forms import Removal
from .._support import Array, Floats, class_names
from .arguments import Settings
from .estimate import Estimate, divisors
from .moments import diagonals

# What is left of a sum of squares, or of a determinant, below this share is rounding error.
_NOTHING_LEFT = 1e-11


def no_closed_form(reason: str) -> ValueError:
    """Return the error that refuses ``leave_one_out``."""
    return ValueError(f"leave_one_out has no closed form {reason}. Use cross-validation instead.")


class Downdate:
    """B and g for each class, both for the row's own class and for the others."""

    def __init__(
        self,
        n: Floats,
        means: Floats,
        scatter: Floats,
        log_priors: Floats,
        settings: Settings,
        estimate: Estimate,
        n_jobs: int | None,
    ) -> None:
        self.means, self.log_priors, self.ridge = means, log_priors, estimate.ridge
        self.n_jobs = n_jobs
        own, together = divisors(n, settings.unbiased)
        self.stretch = n / np.maximum(n - 1, 1)  # a

        # A row with this |r|^2 is all the spread of its class, which would then borrow one.
        self.limits = np.full(len(n), np.inf)
        if not settings.shared_cov:
            squares = diagonals(scatter).sum(axis=1) * (1 - _NOTHING_LEFT)
            np.divide(squares, self.stretch, out=self.limits, where=squares > 0)

        # A class without spread takes the pooled covariance, which is pooling of 1.
        pooling = np.where(estimate.borrowed, 1.0, settings.pooling)
        pooling = np.ones(1) if settings.shared_cov else pooling
        self.pooled_gain = pooling / max(together - 1, 1)  # g / a for another class
        self.touches_others = bool(pooling[n > 0 if len(pooling) > 1 else 0].any())

        def scaled(factors: Floats, stack: Floats) -> Floats:
            return np.asarray(factors.reshape(-1, *[1] * (stack.ndim - 1)) * stack)

        pooled = scaled(self.pooled_gain, scatter.sum(axis=0, keepdims=True))
        self.other_base = self.own_base = pooled
        self.own_gain = self.pooled_gain  # g / a for the row's own class
        if not settings.shared_cov:
            alone = (1 - pooling) / np.maximum(own - 1, 1)
            self.other_base = pooled + scaled((1 - pooling) / np.maximum(own, 1), scatter)
            self.own_base, self.own_gain = pooled + scaled(alone, scatter), self.own_gain + alone

    def refusal(self, rows: Floats, own: Array, classes: Array) -> ValueError:
        """Return the error for training rows that the plan failed."""
        lost = np.square(rows - self.means[own]).sum(axis=1) >= self.limits[own]
        if not lost.any():
            return no_closed_form("when leaving out a row makes a covariance singular")
        name = class_names(classes)[own[lost.argmax()]]
        return no_closed_form(f"when leaving out a row leaves {name} without spread")

    def for_each_class(self, values: Floats) -> Floats:
        """Repeat a shared first axis for each class."""
        return np.broadcast_to(values, (len(self.stretch), *values.shape[1:]))

    def removal(self, means: Floats, shifts: Floats) -> Removal:
        """Return what a row's own class loses."""
        gains, shifts = self.for_each_class(self.own_gain), self.for_each_class(shifts)
        return Removal(means, self.stretch, gains, shifts, self.limits, _NOTHING_LEFT)
