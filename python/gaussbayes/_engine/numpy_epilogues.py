"""Scores rows with NumPy: the loop over chunks, and the epilogues."""

from __future__ import annotations

import numpy as np

from .._support import Array, spans
from .forms import Epilogue, Plan
from .numpy_forms import compile_form
from .numpy_screen import beyond_doubt
from .rows import Labelled, Rows, as_dense, is_sparse

# A chunk and its scores stay in L2, unless so few rows would starve BLAS.
_CHUNK_CELLS = 1 << 16
_FEWEST_ROWS = 256
_MOST_CELLS = 1 << 19


def _sparse_rows(X: Rows, span: slice) -> Rows:
    """Return ``X[span]`` in float64. SciPy's own slicing looks at every cell twice."""
    bounds = X.indptr[span.start : span.stop + 1]
    cells = slice(bounds[0], bounds[-1])
    parts = X.data[cells].astype(np.float64, copy=False), X.indices[cells], bounds - bounds[0]
    return type(X)(parts, (len(bounds) - 1, X.shape[1]))


class NumpyScorer:
    """Implements `Scorer`."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._dtype = np.float32 if plan.single else np.float64
        with np.errstate(all="ignore"):
            self._form = compile_form(plan.form, self._dtype)
        self._centre = plan.centre.astype(self._dtype) if plan.centre.any() else None
        self._bias = plan.bias.astype(self._dtype)[:, None]

    def __call__(
        self,
        epilogue: int,
        X: Rows,
        values: Array | None,
        labels: Array | None,
        names: Array | None,
        n_jobs: int | None,
    ) -> Array | None:
        width = len(self._bias) + (0 if is_sparse(X) else X.shape[1])
        size = max(_CHUNK_CELLS // width, min(_FEWEST_ROWS, _MOST_CELLS // width), 1)
        failed = []
        with np.errstate(all="ignore"):
            for span in spans(X.shape[0], size):
                rows = _sparse_rows(X, span) if is_sparse(X) else self._load(X[span])
                chunk = _Chunk(self._plan, self._form(rows), self._bias)
                codes, results = chunk.finish(Epilogue(epilogue), values)
                if self._plan.bound:
                    places = 0 if values is None else values.shape[-1]
                    chunk.scored &= beyond_doubt(
                        self._plan, rows, chunk.deviance, Epilogue(epilogue), places
                    )
                if labels is not None and names is not None and codes is not None:
                    labels[span] = names.take(codes.T)
                if values is not None and results is not None:
                    values[span] = results.T
                if not chunk.scored.all():
                    failed.append(span.start + np.flatnonzero(~chunk.scored))
        return np.concatenate(failed) if failed else None

    def _load(self, X: Rows) -> Rows:
        if isinstance(X, Labelled):
            return np.column_stack([self._load(X.X), X.codes])
        # A value that float32 cannot hold is centred before it is rounded.
        rows = as_dense(X, np.float64 if X.dtype != np.float32 else self._dtype)
        centred = rows if self._centre is None else rows - self._centre
        centred = centred.astype(self._dtype, copy=False)
        if not self._plan.squares:
            return centred
        both: Array = np.empty((2, *centred.shape[::-1]), self._dtype)
        both[0] = centred.T
        np.square(both[0], out=both[1])
        return both.reshape(-1, len(centred)).T


class _Chunk:
    """The scores (K, n) of some rows, on their way to an answer."""

    def __init__(self, plan: Plan, raw: Array, bias: Array) -> None:
        self._plan = plan
        self._raw = raw
        self.deviance = raw + bias
        self._best = self.deviance.min(axis=0)
        self.scored = np.isfinite(self._best)

    def finish(self, epilogue: Epilogue, values: Array | None) -> tuple[Array | None, Array | None]:
        """Return the class codes and the values, each with the rows along its last axis."""
        if values is None:
            return self._choose(), None
        match epilogue:
            case Epilogue.PROBABILITIES:
                return None, self._probabilities()
            case Epilogue.LOG_PROBABILITIES:
                return None, self._log_probabilities(values.dtype == np.float32)
            case Epilogue.LOG_JOINT:
                return None, self._plan.offset - self.deviance / 2
            case Epilogue.MARGIN:
                return None, (self.deviance[0] - self.deviance[1]) / 2
            case Epilogue.LOG_DENSITY:
                return None, self._log_density()
            case Epilogue.RAW:
                self.scored = np.isfinite(self._raw).all(axis=0)
                return None, self._raw
            case Epilogue.CLASSIFY:
                codes = self._choose()
                chosen = codes, np.arange(len(codes))
                parts = self._probabilities()[chosen], self._raw[chosen], self._log_density()
                return codes, np.array(parts)
        codes = np.argsort(self.deviance, axis=0, kind="stable")[: values.shape[1]]
        return codes, np.take_along_axis(self._probabilities(), codes, axis=0)

    def _likeliest(self) -> Array:
        K = len(self.deviance)
        if K > 127:
            return np.asarray(self.deviance.argmin(axis=0))
        # argmin pays a call for every row. The first best class has the highest countdown.
        countdown = np.arange(K - 1, -1, -1, dtype=np.int8)[:, None]
        return np.asarray(K - 1 - ((self.deviance == self._best) * countdown).max(axis=0))

    def _choose(self) -> Array:
        if self._plan.costs is None:
            return self._likeliest()
        return np.asarray((self._plan.costs.T @ self._odds()).argmin(axis=0))

    def _log_odds(self) -> Array:
        log_odds: Array = self._best - self.deviance
        log_odds *= 0.5
        return log_odds

    def _odds(self) -> Array:
        log_odds = self._log_odds()
        return np.exp(log_odds, out=log_odds)

    def _probabilities(self) -> Array:
        odds = self._odds()
        odds /= odds.sum(axis=0)
        return odds

    def _log_probabilities(self, single: bool) -> Array:
        # Summed without the best class's 1, which would swallow a small rest.
        odds = self._odds()
        odds[self._likeliest(), np.arange(odds.shape[1])] = 0
        rest = odds.sum(axis=0)
        if single:  # A float32 probability that rounds to 1 has the logarithm 0.
            rest[rest <= 2.0**-24] = 0
        return np.asarray(self._log_odds() - np.log1p(rest))

    def _log_density(self) -> Array:
        if (heat := self._plan.temperature) != 1:
            log_total = np.log(np.exp(self._log_odds() * heat).sum(axis=0))
            return np.asarray(log_total + (self._plan.offset - self._best / 2) * heat)
        return np.asarray(np.log(self._odds().sum(axis=0)) - self._best / 2 + self._plan.offset)
