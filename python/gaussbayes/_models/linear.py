"""The twin of scikit-learn's linear discriminant analysis.

Each solver comes to a whitener A (r, d) of the pooled covariance S. Where no direction is dropped,
A' A is the inverse of S, whatever the solver, and Cholesky finds it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from .._engine.backend import Backend, Sample
from .._engine.forms import Epilogue
from .._engine.rows import Rows, as_dense, is_sparse, require_finite
from .._engine.running import LinearScores
from .._inputs.rows import as_rows
from .._stats.arguments import log_of
from .._stats.estimate import as_one_class
from .._stats.moments import Moments, diagonals, standardized
from .._support import CHUNK_CELLS, Array, Floats, cached, new_result, spans, warn
from .discriminant import (
    EPSILON,
    WELL_KNOWN,
    DiscriminantModel,
    principal_axes,
    rounding,
    shrunk,
    units_of,
    whiteners_above,
)
from .twins import Field, Stated, fits_single

# A pooled model holds the scatter of only so many classes at a time: this many cells in all.
_BATCH_CELLS = 1 << 22
_PRIORS_TOLERANCE = 1e-5
# A column's deviation is as good as none below this share of the range of its classes' means.
_FLAT = 1e-7
# Classes are told apart only by more than this, in standardised units.
_LEAST_STEP = 1e-2
# ``tol`` drops directions by their share of the best one, which counts as no better than this.
_GREATEST_GAIN = 100.0
_TERMS = ("coef_", "intercept_")
_DIRECTIONS = ("scalings_", "explained_variance_ratio_")


# What has no variance within the classes, and yet differs between them, parts them perfectly.
# scikit-learn drops it. Here it gets the scatter of one stray row, which is off by the least step
# between two classes, and so counts for as much as the number of rows warrants.


def _least_steps(positions: Floats, noise: Floats | float) -> Floats:
    """Return the least gap above the noise in each column of (K, m), or 0 if it has none."""
    gaps = np.diff(np.sort(positions, axis=0), axis=0)
    return np.nan_to_num(gaps.min(axis=0, where=gaps > noise, initial=np.inf), posinf=0)


def _strays_of_columns(means: Floats, variances: Floats) -> Floats:
    """Return a stray row for each such column."""
    ranges = np.ptp(means, axis=0)
    if not len(columns := np.flatnonzero(np.sqrt(variances) < _FLAT * ranges)):
        return means[:0]
    strays = np.zeros((len(columns), len(variances)))
    steps = _least_steps(means[:, columns], ranges[columns] * min(_LEAST_STEP, 0.5 / len(means)))
    strays[np.arange(len(columns)), columns] = steps
    return strays


def _strays_of_combinations(means: Floats, within: Floats, n: int) -> Floats:
    """Return stray rows for such combinations of columns. Too few rows would always have some."""
    if n < 2 * (len(means) + len(within)):
        return means[:0]
    variances, axes = np.linalg.eigh(standardized(within[None])[0])
    flat, units = axes[:, variances < (_LEAST_STEP / 100) ** 2], units_of(within.diagonal())
    steps = _least_steps((means - means[0]) / units @ flat, _LEAST_STEP)
    return np.asarray((flat * steps).T[steps > 0] * units)


def _with_strays(within: Floats, strays: Floats, n: int) -> Floats:
    return within + strays.T @ strays / n if len(strays) else within


def _varying_whitener(backend: Backend, covariance: Floats, floors: Floats) -> Floats | None:
    """Return the whitener of the features that vary, if S - diag(floors) is definite on them."""
    constant = covariance.diagonal() == 0
    filled = covariance + np.diag(constant) if constant.any() else covariance
    found = whiteners_above(backend, filled[None], (floors * ~constant)[None])
    return None if found is None else found[0] * ~constant


def _least_squares_whitener(backend: Backend, covariance: Floats, means: Floats, n: int) -> Floats:
    """Whiten by the pseudo-inverse, which drops variances below epsilon times the largest."""
    covariance = _with_strays(covariance, _strays_of_columns(means, covariance.diagonal()), n)
    variances, d = covariance.diagonal(), len(covariance)
    floors = rounding(d) * variances + EPSILON * variances.sum()
    if (whitener := _varying_whitener(backend, covariance, floors)) is not None:
        return whitener
    covariance = _with_strays(covariance, _strays_of_combinations(means, covariance, n), n)
    # Rounding can lift a null direction above that cut, but not the rank of the correlations.
    rank = np.count_nonzero(np.linalg.eigvalsh(standardized(covariance[None])) > rounding(d))
    sizes, axes = principal_axes(covariance)
    rank = min(rank, np.count_nonzero(sizes > EPSILON * sizes[0]))
    return np.asarray((axes[:, :rank] / np.sqrt(sizes[:rank])).T)


def _spans_every_direction(backend: Backend, between: Floats, rank: int, tol: float) -> bool:
    """Return whether ``tol`` clearly keeps all directions of the weighted, whitened means."""
    # K centred means span K - 1 directions, so one row can go; that only lowers singular values.
    if len(between) <= rank:
        rows = np.delete(between, np.square(between).sum(axis=1).argmin(), axis=0)
    else:
        rows = between.T[between.any(axis=0)]
    if not 0 < len(rows) == min(len(between) - 1, rank):
        return False
    floors = np.full((1, len(rows)), (tol**2 + rounding(len(rows))) * np.square(between).sum())
    return whiteners_above(backend, backend.multiply(rows, rows.T)[None], floors) is not None


def _triangular(root: Floats) -> Any:
    """Return the upper triangular R with the same R' R."""
    return np.linalg.qr(root, mode="r")


def _axes_of_covariance(covariance: Floats, tol: float) -> tuple[Floats, Floats] | None:
    """Return the correlations' deviations above ``tol`` and their axes, unless S is too coarse."""
    correlations, n_constant = standardized(covariance[None])[0], (covariance.diagonal() == 0).sum()
    try:  # The axes of a triangular root come out with the signs that those of the rows would have.
        root = np.linalg.cholesky(correlations).T
    except np.linalg.LinAlgError:
        variances, axes = np.linalg.eigh(correlations)
        root = _triangular((axes * np.sqrt(np.maximum(variances, 0))).T)
    sizes, axes = principal_axes(root)
    unsure = sizes[sizes**2 < WELL_KNOWN / 2]
    if len(unsure) > n_constant and unsure[0] ** 2 + rounding(len(root)) > tol**2 / 2:
        return None
    kept = sizes > unsure.max(initial=tol)
    return sizes[kept], axes[:, kept]


def _axes_of_rows(
    sample: Sample, means: Floats, strays: Floats, units: Floats, tol: float
) -> tuple[Floats, Floats]:
    """Return the same from the rows, with no d x d array unless n exceeds d."""
    (n, d), root = sample.X.shape, strays
    for span in spans(n, max(CHUNK_CELLS // d, 8 * d)):
        root = np.concatenate([root, as_dense(sample.X[span]) - means[sample.codes[span]]])
        root = _triangular(root) if len(root) > d else root
    sizes, axes = principal_axes(root / (units * np.sqrt(n)))
    kept = sizes > max(tol, rounding(d))
    return sizes[kept], axes[:, kept]


def _svd_directions(
    values: Mapping[str, Floats], units: Floats, sizes: Floats, axes: Floats
) -> tuple[Floats, Floats]:
    """Return the directions (d, r) that best part the classes, and the shares of all of them."""
    sphering = axes / sizes / units[:, None]
    offsets = np.sqrt(values["priors_"])[:, None] * (values["means_"] - values["xbar_"])
    gains, turns = principal_axes(offsets @ sphering)
    with np.errstate(invalid="ignore"):
        shares = gains**2 / np.square(gains).sum()
    return sphering @ turns[
        :, gains > values["tol"] * min(gains.max(initial=0), _GREATEST_GAIN)
    ], shares


class LinearModel(DiscriminantModel):
    """Linear scores, and the directions that ``transform`` projects on.

    ``coef_`` and ``intercept_`` lose digits where the data lie far from 0. So while they stay as
    fitted, scores come from their equivalents about ``centre``: ``centred_intercept``, and for
    posteriors ``slopes`` and ``levels``, which lack what all classes share. The directions wait
    until they are asked for, and then come from ``within``, and ``total`` or ``tol``.
    """

    estimator = "LinearDiscriminantAnalysis"
    methods = frozenset({"decision_function", "transform"})
    accepts_sparse = True
    fields: ClassVar[Mapping[str, Field]] = {
        **dict.fromkeys(("xbar_", "centre"), Field("d")),
        **dict.fromkeys(("within", "total"), Field("dd")),
        **dict.fromkeys(("n_components", "tol"), Field("", least=0)),
        **dict.fromkeys(("intercept_", "centred_intercept"), Field("m", finite=False)),
        "coef_": Field("md"),
        "scalings_": Field("dr"),
        "spread": Field("d", least=0),
        "slopes": Field("Kd"),
        "levels": Field("K", finite=False),
    }
    scored, sources = _TERMS, ("means_", "priors_", "xbar_")
    dependants: ClassVar[Mapping[str, tuple[str, ...]]] = dict.fromkeys(
        _TERMS, ("centred_intercept", "slopes", "levels")
    )

    def fitted(self, sample: Sample) -> Self:
        if is_sparse(sample.X):
            as_rows(sample.X)  # It refuses them, in scikit-learn's words.
        (n, d), K = sample.X.shape, sample.n_classes
        most, asked = min(K - 1, d), self.arguments["n_components"]
        given, by_svd = self._given_priors(), self.arguments["solver"] == "svd"
        if n == K or (asked or 0) > most or (by_svd and self._has_unusual_arguments):
            self._original(sample, priors=None)  # It says what is wrong.
        if given is not None and abs(given.sum() - 1) > _PRIORS_TOLERANCE:
            warn("The priors do not sum to 1. Renormalizing them.")
            given /= given.sum()
        values, whitener, variances = (self._by_svd if by_svd else self._by_priors)(sample, given)
        values |= self._scores(values, whitener, variances)
        values["n_components"] = np.array(float(asked or most))
        if "scalings_" in values:
            values[_DIRECTIONS[1]] = values[_DIRECTIONS[1]][: asked or most]
        names = [name for name in (*values, *self._deferrable(values)) if name.endswith("_")]
        single = set(names) - {"covariance_"} if by_svd else {"means_", "priors_"}
        single = single | set(_TERMS * (K == 2)) if sample.X.dtype == np.float32 else set()
        dtypes = {name: "float32" if name in single else "float64" for name in names}
        return replace(self, stated=Stated(values, dtypes))

    def _by_svd(
        self, sample: Sample, given: Floats | None
    ) -> tuple[dict[str, Any], Floats, Floats]:
        """Return values, the whitener and the variances. This solver pools by the counts."""
        (n, d), tol, backend = sample.X.shape, float(self.arguments["tol"]), self.backend
        # With few rows of many features, the rows are smaller than their covariance.
        moments = Moments.of(backend, sample, "pooled" if n > d else "diagonal")
        means, priors = moments.means, moments.weights / n if given is None else given
        variances = diagonals(moments.stacked_scatter()).sum(axis=0) / n
        within, centre = moments.stacked_scatter()[0] / n, np.einsum("k,kj->j", priors, means)
        values = {"means_": means, "priors_": priors, "xbar_": centre, "tol": np.array(tol)}
        if self.arguments["store_covariance"]:  # Unlike the model, it is pooled by the priors.
            is_same = n > d and given is None
            values["covariance_"] = within if is_same else self._pooled(sample, given)[1]
        strays, axes = _strays_of_columns(means, variances), None
        variances = variances + np.square(strays).sum(axis=0) / n
        if n > d:
            within = _with_strays(within, strays, n)
            whitener = _varying_whitener(backend, within, (tol**2 + WELL_KNOWN) * variances)
            if whitener is None:
                more = _strays_of_combinations(means, within, n)
                strays, within = np.vstack([strays, more]), _with_strays(within, more, n)
                variances = within.diagonal()
            elif abs(priors.sum() - 1) < 1e-12:  # Else the centre is off the plane of the means.
                between = backend.multiply(np.sqrt(priors)[:, None] * (means - centre), whitener.T)
                if _spans_every_direction(backend, between, int(np.count_nonzero(variances)), tol):
                    return values | {"within": within}, whitener, variances
            axes = _axes_of_covariance(within, tol)
        units = units_of(variances)
        axes = axes or _axes_of_rows(sample, means, strays, units, tol)
        found = _svd_directions(values, units, *axes)
        return values | dict(zip(_DIRECTIONS, found, strict=True)), found[0].T, variances

    def _by_priors(
        self, sample: Sample, given: Floats | None
    ) -> tuple[dict[str, Any], Floats, Floats]:
        """Return what `_by_svd` does, for ``"lsqr"`` and ``"eigen"``, which pool by the priors."""
        values, counts = {}, np.bincount(sample.codes)
        priors = counts / counts.sum() if given is None else given
        if self._has_unusual_arguments:
            moments = Moments.of(self.backend, sample, "diagonal")
            original = vars(self._original(sample, priors=priors))
            values = {n: original[n].astype(np.float64) for n in original.keys() & _DIRECTIONS}
            within = original["covariance_"]
        else:
            moments, within = self._pooled(sample, given)
        if self.arguments["solver"] == "lsqr":
            whitener = _least_squares_whitener(
                self.backend, within, moments.means, len(sample.codes)
            )
        elif np.isnan(whitener := self.backend.invert_cholesky(within[None])[0]).any():
            raise np.linalg.LinAlgError(
                "The pooled covariance is not positive definite, which solver='eigen' needs: some "
                "features are constant or linearly dependent. Use shrinkage, or another solver."
            )
        elif not values:
            values = {"within": within, "total": self._total(sample, moments)}
        values |= {"means_": moments.means, "priors_": priors, "covariance_": within}
        return values, whitener, within.diagonal()

    def _pooled(self, sample: Sample, priors: Floats | None) -> tuple[Moments, Floats]:
        """Return moments of the rows, and the classes' covariances averaged by the priors."""
        (n, d), K, backend = sample.X.shape, sample.n_classes, self.backend
        shrinkage, counts = self.arguments["shrinkage"], np.bincount(sample.codes)
        if shrinkage != "auto" and priors is None:  # Then it is the same to shrink after pooling.
            moments = Moments.of(backend, sample, "pooled")
            return moments, shrunk(moments.stacked_scatter() / n, shrinkage)[0]
        shares = counts / n if priors is None else priors
        if K * d * d <= _BATCH_CELLS:
            moments, covariances = self._class_covariances(sample)
            return moments, np.einsum("k,kij->ij", shares, covariances)
        moments, total = Moments.of(backend, sample, "diagonal"), np.zeros((d, d))
        for span in spans(K, max(1, _BATCH_CELLS // d**2)):
            codes = np.where(sample.codes < span.stop, sample.codes - span.start, -1)
            batch = Sample(sample.X, codes.astype(np.int32), None, span.stop - span.start)
            total += np.einsum("k,kij->ij", shares[span], self._class_covariances(batch)[1])
        return moments, total

    def _total(self, sample: Sample, moments: Moments) -> Floats:
        """Return the covariance of all rows together, from the moments if they suffice."""
        if moments.kind == "diagonal" or (shrinkage := self.arguments["shrinkage"]) == "auto":
            as_one = Sample(sample.X, np.zeros_like(sample.codes), None, 1)
            return np.asarray(self._class_covariances(as_one)[1][0])
        scatter = as_one_class(self.backend, moments.reduced("pooled")).stacked_scatter()
        return np.asarray(shrunk(scatter / len(sample.codes), shrinkage)[0])

    def _scores(
        self, values: Mapping[str, Floats], whitener: Floats, variances: Floats
    ) -> dict[str, Floats]:
        """Return the values that say how the model scores."""
        means, priors = values["means_"], values["priors_"]
        centre = np.einsum("k,kj->j", priors, means)
        whitener = whitener if len(whitener) else np.zeros((1, len(centre)))
        whitened = self.backend.multiply(whitener, np.vstack([means - centre, centre]).T).T
        solved, squares = self.backend.multiply(whitened, whitener), np.square(whitened).sum(axis=1)
        slopes, levels = solved[:-1], log_of(priors) - squares[:-1] / 2
        spread = np.sqrt(variances) + np.abs(means - centre).mean(axis=0)
        scores = {"centre": centre, "spread": spread, "slopes": slopes, "levels": levels}
        if len(slopes) == 2:
            slopes, levels = slopes[1:] - slopes[:1], levels[1:] - levels[:1]
        elif "xbar_" not in values:  # Means that are measured from 0 add the same to every score.
            slopes, levels = slopes + solved[-1], levels + squares[-1] / 2
        intercepts = levels - np.einsum("kj,j->k", slopes, centre)
        return scores | {"coef_": slopes, "intercept_": intercepts, "centred_intercept": levels}

    # Directions.

    @classmethod
    def _deferrable(cls, values: Mapping[str, Floats]) -> tuple[str, ...]:
        ways = ({"within", "total"}, {"within", "tol", "means_", "xbar_", "priors_"})
        return _DIRECTIONS if any(needed <= values.keys() for needed in ways) else ()

    @cached
    def _deferred(self) -> dict[str, Floats]:
        if "total" in self.stated.values:
            from scipy.linalg import eigh

            gains, axes = eigh(self["total"] - self["within"], self["within"], check_finite=False)
            with np.errstate(divide="ignore", invalid="ignore"):
                found = axes[:, ::-1].copy(), np.sort(gains / gains.sum())[::-1].copy()
        elif spread := _axes_of_covariance(self["within"], float(self["tol"])):
            found = _svd_directions(
                self.stated.values, units_of(self["within"].diagonal()), *spread
            )
        else:
            raise ValueError("The stored covariance is too coarse to give directions.")
        return {"scalings_": found[0], _DIRECTIONS[1]: found[1][: self._most_directions]}

    @property
    def _most_directions(self) -> int:
        most = self.arguments["n_components"] or len(self.schema.classes) - 1
        return int(self.stated.values.get("n_components", min(most, self.schema.n_features)))

    @property
    def n_directions(self) -> int:
        """The columns that `transform` returns."""
        if "scalings_" not in self.stated.dtypes:
            return self._most_directions
        return min(self._most_directions, int(self["scalings_"].shape[1]))

    def transform(self, rows: Rows) -> Array:
        """Project the rows on the directions that best part the classes."""
        if "scalings_" not in self.stated.dtypes:
            raise NotImplementedError(
                "transform not implemented for 'lsqr' solver. Fit with 'svd' or 'eigen'."
            )
        if is_sparse(rows):
            raise TypeError("Sparse data was passed, but dense data is required for transform.")
        is_single = self.stated.dtypes["scalings_"] == "float32" and fits_single(rows.dtype)
        shape = (rows.shape[0], self.n_directions)
        scores = new_result(shape, np.float32 if is_single else np.float64)
        if scores.size:
            self.run(self._projection, Epilogue.LOG_JOINT, rows, scores, None)
        else:
            require_finite(rows)
        return scores

    # Runners.

    @cached
    def _frame(self) -> tuple[Floats, Floats | None]:
        """A point among the rows, and about how far they lie from it, if that is known."""
        values, d = self.stated.values, self.schema.n_features
        if "centre" in values:
            return values["centre"], values.get("spread")
        if (means := values.get("means_")) is None or means.shape[1:] != (d,):
            return np.zeros(d), None
        return means.mean(axis=0), means.std(axis=0)

    @cached
    def density(self) -> LinearScores:
        """``X @ coef_.T + intercept_``."""
        if (levels := self.stated.values.get("centred_intercept")) is None:
            levels = self["intercept_"] + np.einsum("kj,j->k", self["coef_"], self._frame[0])
        return LinearScores(self.backend, self["coef_"], levels, *self._frame)

    @cached
    def posterior(self) -> LinearScores:
        if "slopes" in self.stated.values:
            return LinearScores(self.backend, self["slopes"], self["levels"], *self._frame)
        if len(self.schema.classes) != 2:
            return self.density
        # One row of coef_ is a margin. It is split so that an infinite one rules a class out.
        slopes = np.vstack([np.zeros_like(self["coef_"]), self["coef_"]])
        levels = np.minimum(0, self.density.intercepts * [-1, 1])
        return LinearScores(self.backend, slopes, levels, *self._frame)

    @cached
    def _projection(self) -> LinearScores:
        (centre, spread), is_single = self._frame, self.stated.dtypes["scalings_"] == "float32"
        slopes = np.ascontiguousarray(self["scalings_"][:, : self.n_directions].T)
        levels = np.einsum("kj,j->k", slopes, centre - self.stated.values.get("xbar_", 0))
        return LinearScores(self.backend, slopes, levels, centre, spread if is_single else None)
