"""The twins of scikit-learn's linear and quadratic discriminant analysis.

scikit-learn decomposes the rows themselves. The core's covariance is far quicker to get, but has
squared their condition number. So it serves where its smallest directions are clear of rounding
and of ``tol``, and the rest is left to scikit-learn, which only such a fit imports.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from .._engine.backend import Backend, Sample
from .._engine.forms import Epilogue
from .._engine.rows import Rows, as_dense, is_sparse, require_finite
from .._inputs.rows import as_rows
from .._stats.arguments import log_of
from .._stats.covariance import FullCovariance, lower_triangular
from .._stats.density import Density, Gaussians
from .._stats.estimate import overall_mean
from .._stats.linear import LinearScores
from .._stats.moments import Moments, diagonals, standardized
from .._support import Array, Floats, cached, new_result, spans, warn
from .twins import Field, Stated, TwinModel, fits_single

_EPSILON = float(np.finfo(np.float64).eps)
# An eigenvalue of a correlation matrix that is this large is known to about nine digits.
_WELL_KNOWN = 1e-6
# A pooled model holds the scatter of only so many classes at a time: this many cells in all.
_BATCH_CELLS = 1 << 22
_PRIORS_TOLERANCE = 1e-5


def _rounding(d: int) -> float:
    """Return the eigenvalue of a correlation matrix below which it may as well be 0."""
    return 16 * d * _EPSILON


def _principal_axes(root: Floats) -> tuple[Floats, Floats]:
    """Return the singular values of a matrix, largest first, and its right vectors as columns."""
    _, sizes, axes = np.linalg.svd(root, full_matrices=False)
    return sizes, axes.T


def _whiteners_above(backend: Backend, matrices: Floats, floors: Floats) -> Floats | None:
    """Return the whiteners of (m, d, d) if each S - diag(floors) is positive definite."""
    whiteners = backend.invert_cholesky(matrices)
    # The trace of diag(floors) S^-1 bounds its eigenvalues, which nearly always settles it.
    traces = (np.einsum("mij,mij->mj", whiteners, whiteners) * floors).sum(axis=1)
    if np.isnan(traces).any():
        return None
    if len(lowered := matrices[traces >= 1]):
        diagonals(lowered)[:] -= floors[traces >= 1]
        if np.isnan(backend.invert_cholesky(lowered)).any():
            return None
    return whiteners


def _shrunk(covariances: Floats, share: float | None) -> Floats:
    """Mix a share of its mean variance into each of (m, d, d), in place."""
    if share:
        target = diagonals(covariances).mean(axis=1, keepdims=True)
        covariances *= 1 - share
        diagonals(covariances)[:] += share * target
    return covariances


def _ledoit_wolf(backend: Backend, sample: Sample, moments: Moments, covariances: Floats) -> Floats:
    """Shrink each class on standardised features, in place. A constant feature keeps its unit."""
    variances, n, d = diagonals(covariances), moments.weights, moments.n_features
    units, traces = np.where(variances > 0, variances, 1.0), np.count_nonzero(variances, axis=1)
    fourth = backend.sum_fourth_powers(sample, moments.means, units**-0.5)
    correlations = (standardized(each[None])[0] for each in covariances)
    squares = np.array([np.einsum("ij,ij", each, each) for each in correlations])
    # The sampling error of the correlations, and their squared distance from the target.
    errors, distances = (fourth / n - squares) / n, squares - traces**2 / d
    shares = np.divide(errors, distances, out=np.zeros(len(n)), where=distances > 0).clip(0, 1)
    covariances *= (1 - shares)[:, None, None]
    variances += (shares * traces / d)[:, None] * units
    return covariances


class DiscriminantModel(TwinModel):
    """What the two share. Neither takes weights or batches."""

    def _class_covariances(self, sample: Sample) -> tuple[Moments, Floats]:
        """Return the classes' statistics, and their covariances (K, d, d) after ``shrinkage``."""
        moments, shrinkage = Moments.of(self.backend, sample, "full"), self.arguments["shrinkage"]
        covariances = moments.stacked_scatter() / moments.weights[:, None, None]
        if shrinkage == "auto":
            return moments, _ledoit_wolf(self.backend, sample, moments, covariances)
        return moments, _shrunk(covariances, shrinkage)

    @property
    def _has_unusual_arguments(self) -> bool:
        """Whether only scikit-learn can follow them, or else say why it cannot."""
        shrinks_svd = self.arguments["solver"] == "svd" and self.arguments["shrinkage"] is not None
        return shrinks_svd or self.arguments["covariance_estimator"] is not None

    def _original(self, sample: Sample, origins: Floats | None = None, **changes: Any) -> Any:
        """Return scikit-learn's fit of the rows, less their classes' ``origins`` if given.

        Without those, its rounding would give a constant feature some variance.
        """
        from sklearn import discriminant_analysis

        original = getattr(discriminant_analysis, self.estimator)()
        original.set_params(**{name: self.arguments[name] for name in original.get_params()})
        if origins is None or original.covariance_estimator is not None:
            rows = as_dense(sample.X, np.float32 if sample.X.dtype == np.float32 else np.float64)
        else:
            rows = as_dense(sample.X) - origins[sample.codes]
        try:
            with np.errstate(divide="ignore", invalid="ignore"):
                return original.set_params(**changes).fit(rows, sample.codes)
        except ValueError as error:
            labels = self.schema.classes
            message = re.sub(r"(?<=class )\d+", lambda code: str(labels[int(code[0])]), str(error))
            raise type(error)(message) from None

    def decision_function(self, rows: Rows) -> Array:
        """Return the margin of two classes, or else the log joint."""
        if (K := len(self.schema.classes)) == 2:
            return self.values(self.posterior, Epilogue.MARGIN, rows)
        scores = self.values(self.density, Epilogue.LOG_JOINT, rows, K)
        return scores if K > 1 else scores[:, 0]


# Quadratic.

_SPECTRUM = ("scalings_", "rotations_")


class QuadraticModel(DiscriminantModel):
    """The covariances are ``matrices``, whose principal axes wait, or else they are those axes."""

    estimator = "QuadraticDiscriminantAnalysis"
    methods = frozenset({"decision_function"})
    fields: ClassVar[Mapping[str, Field]] = {
        "means_": Field("Kd"),
        "priors_": Field("K", least=0),
        "scalings_": Field("Kd", least=float(np.finfo(np.float64).tiny)),
        "rotations_": Field("Kdd"),
        "matrices": Field("Kdd"),
    }
    scored, sources = ("means_", "priors_", *_SPECTRUM), _SPECTRUM
    dependants: ClassVar[Mapping[str, tuple[str, ...]]] = dict.fromkeys(_SPECTRUM, ("matrices",))

    @staticmethod
    def as_classes(labels: Array) -> Array:
        return labels

    def fitted(self, sample: Sample) -> Self:
        arguments, given = self.arguments, self._given_priors()
        moments, matrices = self._class_covariances(sample)
        counts, by_svd, whiteners = moments.weights, arguments["solver"] == "svd", None
        if by_svd and (share := float(arguments["reg_param"])):
            matrices *= 1 - share
            diagonals(matrices)[:] += share
        fewest = max(2, moments.n_features * by_svd)
        if len(counts) > 1 and counts.min() >= fewest and not self._has_unusual_arguments:
            floors = float(arguments["tol"]) + _WELL_KNOWN * diagonals(matrices)
            whiteners = _whiteners_above(self.backend, matrices, floors)
        priors = counts / counts.sum() if given is None else given
        values = {"means_": moments.means, "priors_": priors}
        stored = ("covariance_",) * bool(arguments["store_covariance"])
        own = "float32" if sample.X.dtype.char in "fe" else "float64"
        spectral = own if by_svd else "float64"
        if whiteners is None:
            original = vars(self._original(sample, moments.means, priors=priors))
            values |= {name: np.array(original[name], np.float64) for name in _SPECTRUM + stored}
            spectral = spectral if by_svd else original["scalings_"][0].dtype.name
        else:
            values |= dict.fromkeys(("matrices", *stored), matrices)
        shown = np.asarray(priors if given is None else arguments["priors"]).dtype
        dtypes = {"means_": own, "priors_": shown.name if shown.kind in "iuf" else "float64"}
        dtypes |= dict.fromkeys(_SPECTRUM + stored, spectral)
        solved = {} if whiteners is None else {"_whiteners": whiteners}
        return self._sharing(stated=Stated(values, dtypes), **solved)

    @classmethod
    def _deferrable(cls, values: Mapping[str, Floats]) -> tuple[str, ...]:
        return _SPECTRUM if "matrices" in values else ()

    @cached
    def _deferred(self) -> dict[str, Floats]:
        # The factor keeps small variances precise beside large ones, as the matrix would not.
        spectra = (_principal_axes(np.linalg.cholesky(each).T) for each in self["matrices"])
        sizes, axes = map(np.array, zip(*spectra, strict=True))
        return {"scalings_": sizes**2, "rotations_": axes}

    def attribute(self, name: str) -> Any:
        array = super().attribute(name)
        return list(array) if name in (*_SPECTRUM, "covariance_") else array

    @cached
    def _whiteners(self) -> Floats:
        if "matrices" not in self.known.values:
            projections = self["rotations_"] / np.sqrt(self["scalings_"])[:, None]
            return np.array([lower_triangular(projection.T) for projection in projections])
        whiteners = self.backend.invert_cholesky(self["matrices"])
        if np.isnan(whiteners).any():
            raise np.linalg.LinAlgError("A stored covariance matrix is not positive definite.")
        return whiteners

    @cached
    def posterior(self) -> Density:
        d, matrices, determinants = self.schema.n_features, self.known.values.get("matrices"), None
        if matrices is None:
            roots = self["rotations_"] * np.sqrt(self["scalings_"])[:, None]
            matrices = np.array([self.backend.multiply(root, root.T) for root in roots])
            determinants = np.log(self["scalings_"]).sum(axis=1)
        active = np.ones(d, dtype=bool)
        covariance = FullCovariance(self.backend, matrices, self._whiteners, active, determinants)
        # scikit-learn's scores leave out the density's term in 2 pi.
        constants = self._log_priors("priors_") + d / 2 * np.log(2 * np.pi)
        return Density(Gaussians(self["means_"], covariance, constants))


# Linear. Each solver comes to a whitener A (r, d) of the pooled covariance S. Where no direction is
# dropped, A' A is the inverse of S, whatever the solver, and Cholesky finds it.

_TERMS = ("coef_", "intercept_")
_DIRECTIONS = ("scalings_", "explained_variance_ratio_")


def _varying_whitener(backend: Backend, covariance: Floats, floors: Floats) -> Floats | None:
    """Return the whitener of the features that vary, if S - diag(floors) is definite on them."""
    constant = covariance.diagonal() == 0
    filled = covariance + np.diag(constant) if constant.any() else covariance
    found = _whiteners_above(backend, filled[None], (floors * ~constant)[None])
    return None if found is None else found[0] * ~constant


def _least_squares_whitener(backend: Backend, covariance: Floats) -> Floats:
    """Whiten by the pseudo-inverse, which drops variances below epsilon times the largest."""
    variances, d = covariance.diagonal(), len(covariance)
    floors = _rounding(d) * variances + _EPSILON * variances.sum()
    if (whitener := _varying_whitener(backend, covariance, floors)) is not None:
        return whitener
    # Rounding can lift a null direction above that cut, but not the rank of the correlations.
    rank = np.count_nonzero(np.linalg.eigvalsh(standardized(covariance[None])) > _rounding(d))
    sizes, axes = _principal_axes(covariance)
    rank = min(rank, np.count_nonzero(sizes > _EPSILON * sizes[0]))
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
    floors = np.full((1, len(rows)), (tol**2 + _rounding(len(rows))) * np.square(between).sum())
    return _whiteners_above(backend, backend.multiply(rows, rows.T)[None], floors) is not None


def _svd_directions(values: Mapping[str, Floats]) -> tuple[Floats, Floats] | None:
    """Return the directions (d, r) and shares of ``"svd"``, or None if S is too coarse to say."""
    covariance, tol = values["within"], float(values["tol"])
    correlations, constant = standardized(covariance[None])[0], covariance.diagonal() == 0
    try:  # The axes of a triangular root come out with the signs that those of the rows would have.
        root = np.linalg.cholesky(correlations).T
    except np.linalg.LinAlgError:
        variances, axes = np.linalg.eigh(correlations)
        root = np.linalg.qr((axes * np.sqrt(np.maximum(variances, 0))).T, mode="r")
    sizes, axes = _principal_axes(root)
    unsure = sizes[sizes**2 < _WELL_KNOWN / 2]
    if len(unsure) > constant.sum() and unsure[0] ** 2 + _rounding(len(root)) > tol**2 / 2:
        return None
    kept = sizes > unsure.max(initial=tol)
    sphering = axes[:, kept] / sizes[kept] / np.sqrt(covariance.diagonal() + constant)[:, None]
    offsets = np.sqrt(values["priors_"])[:, None] * (values["means_"] - values["xbar_"])
    sizes, axes = _principal_axes(offsets @ sphering)
    with np.errstate(invalid="ignore"):
        shares = sizes**2 / np.square(sizes).sum()
    return sphering @ axes[:, sizes > tol * sizes.max(initial=0)], shares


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
        if n == K or (asked or 0) > most:  # scikit-learn says what is wrong.
            self._original(sample, priors=None)
        given, by_svd = self._given_priors(), self.arguments["solver"] == "svd"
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
        is_usual = n > d and not self._has_unusual_arguments
        moments = Moments.of(backend, sample, "pooled" if is_usual else "diagonal")
        means, priors = moments.means, moments.weights / n if given is None else given
        variances = diagonals(moments.stacked_scatter()).sum(axis=0) / n
        values = {"means_": means, "priors_": priors, "xbar_": np.einsum("k,kj->j", priors, means)}
        pooled = {"within": moments.stacked_scatter()[0] / n, "tol": np.array(tol)}
        if self.arguments["store_covariance"]:  # Unlike the model, it is pooled by the priors.
            is_same = is_usual and given is None
            values["covariance_"] = pooled["within"] if is_same else self._pooled(sample, given)[1]
        directions = None
        if is_usual:
            floors = (tol**2 + _WELL_KNOWN) * variances
            whitener = _varying_whitener(backend, pooled["within"], floors)
            if whitener is not None and abs(priors.sum() - 1) < 1e-12:  # Else xbar_ is off centre.
                offsets = np.sqrt(priors)[:, None] * (means - values["xbar_"])
                between, rank = backend.multiply(offsets, whitener.T), np.count_nonzero(variances)
                if _spans_every_direction(backend, between, rank, tol):
                    return values | pooled, whitener, variances
            directions = _svd_directions(values | pooled)
        elif not (variances.any() or self._has_unusual_arguments):
            directions = np.empty((d, 0)), np.empty(0)
        if directions is None:
            origins = np.where(variances > 0, overall_mean(moments), means)
            original = self._original(sample, origins, priors=priors, store_covariance=False)
            directions = original.scalings_, original.explained_variance_ratio_
        return values | dict(zip(_DIRECTIONS, directions, strict=True)), directions[0].T, variances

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
            whitener = _least_squares_whitener(self.backend, within)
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
            return moments, _shrunk(moments.stacked_scatter() / n, shrinkage)[0]
        shares = counts / n if priors is None else priors
        if K * d * d <= _BATCH_CELLS:
            moments, covariances = self._class_covariances(sample)
            return moments, np.einsum("k,kij->ij", shares, covariances)
        moments, total = Moments.of(backend, sample, "diagonal"), np.zeros((d, d))
        if shrinkage != "auto":  # Each row gets its share of its class's prior.
            weighted = sample._replace(weights=(shares / counts)[sample.codes])
            scatter = Moments.of(backend, weighted, "pooled").stacked_scatter()
            return moments, _shrunk(scatter, shrinkage)[0]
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
        offsets = (moments.means - overall_mean(moments)) * np.sqrt(moments.weights)[:, None]
        scatter = moments.stacked_scatter().sum(axis=0) + self.backend.multiply(offsets.T, offsets)
        return np.asarray(_shrunk(scatter[None] / len(sample.codes), shrinkage)[0])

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
        if "total" in self.known.values:
            from scipy.linalg import eigh

            gains, axes = eigh(self["total"] - self["within"], self["within"], check_finite=False)
            with np.errstate(divide="ignore", invalid="ignore"):
                found = axes[:, ::-1].copy(), np.sort(gains / gains.sum())[::-1].copy()
        elif (found := _svd_directions(self.known.values)) is None:
            raise ValueError("The stored covariance is too coarse to give directions.")
        return {"scalings_": found[0], _DIRECTIONS[1]: found[1][: self._most_directions]}

    @property
    def _most_directions(self) -> int:
        most = self.arguments["n_components"] or len(self.schema.classes) - 1
        return int(self.known.values.get("n_components", min(most, self.schema.n_features)))

    @property
    def n_directions(self) -> int:
        """The columns that `transform` returns."""
        if "scalings_" not in self.known.dtypes:
            return self._most_directions
        return min(self._most_directions, int(self["scalings_"].shape[1]))

    def transform(self, rows: Rows) -> Array:
        """Project the rows on the directions that best part the classes."""
        if "scalings_" not in self.known.dtypes:
            raise NotImplementedError(
                "transform not implemented for 'lsqr' solver. Fit with 'svd' or 'eigen'."
            )
        if is_sparse(rows):
            raise TypeError("Sparse data was passed, but dense data is required for transform.")
        is_single = self.known.dtypes["scalings_"] == "float32" and fits_single(rows.dtype)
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
        values, d = self.known.values, self.schema.n_features
        if "centre" in values:
            return values["centre"], values.get("spread")
        if (means := values.get("means_")) is None or means.shape[1:] != (d,):
            return np.zeros(d), None
        return means.mean(axis=0), means.std(axis=0)

    @cached
    def density(self) -> LinearScores:
        """``X @ coef_.T + intercept_``."""
        if (levels := self.known.values.get("centred_intercept")) is None:
            levels = self["intercept_"] + np.einsum("kj,j->k", self["coef_"], self._frame[0])
        return LinearScores(self.backend, self["coef_"], levels, *self._frame)

    @cached
    def posterior(self) -> LinearScores:
        if "slopes" in self.known.values:
            return LinearScores(self.backend, self["slopes"], self["levels"], *self._frame)
        if len(self.schema.classes) != 2:
            return self.density
        # One row of coef_ is a margin. It is split so that an infinite one rules a class out.
        slopes = np.vstack([np.zeros_like(self["coef_"]), self["coef_"]])
        levels = np.minimum(0, self.density.intercepts * [-1, 1])
        return LinearScores(self.backend, slopes, levels, *self._frame)

    @cached
    def _projection(self) -> LinearScores:
        (centre, spread), is_single = self._frame, self.known.dtypes["scalings_"] == "float32"
        slopes = np.ascontiguousarray(self["scalings_"][:, : self.n_directions].T)
        levels = np.einsum("kj,j->k", slopes, centre - self.known.values.get("xbar_", 0))
        return LinearScores(self.backend, slopes, levels, centre, spread if is_single else None)
