"""A slow textbook Gaussian classifier. It shares no code with the package."""

import numpy as np
from scipy.linalg import eigh
from scipy.special import logsumexp


def h(x):
    return np.clip(2 - x / 1e-6, 0, 1)


def with_columns_widened(covariances, P, means):
    widened = [C.copy() for C in covariances]
    for j in np.flatnonzero(np.diag(P)):
        absent = np.array([h(C[j, j] / P[j, j]) for C in covariances])
        for k in np.flatnonzero(absent):
            g = (means[k, j] - means[absent > 0, j]) ** 2 / (64 * P[j, j])
            least = absent[k] * P[j, j] * g[g >= 1e-6].min(initial=1)
            widened[k][j, j] = max(widened[k][j, j], least)
    return widened


def with_combinations_widened(C, f, P, r):
    B = P + np.diag(r)
    e, V = eigh(C + 4e-6 * np.diag(r), B)
    return C + np.clip(f / len(C) - 1, 0, 1) * (B @ V * h(e)) @ (B @ V).T


def default_shrinkage(P, f):
    d, q = len(P), (P**2 / np.outer(np.diag(P), np.diag(P))).sum()
    return np.clip((6 - f / d) / 3, 0, 1) * min(1, (q + d * d) / ((f + 1) * max(q - d, 1e-300)))


class Oracle:
    def __init__(
        self,
        X,
        y,
        sample_weight=None,
        *,
        shared_cov=False,
        diagonal=False,
        spherical=False,
        priors=None,
        ridge="auto",
        unbiased=False,
        pooling="auto",
        shrinkage="auto",
        shrinkage_target="diagonal",
    ):
        X, y = np.asarray(X, dtype=float), np.asarray(y)
        w = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
        d = X.shape[1]
        self.classes = np.unique(y)
        members = [y == label for label in self.classes]
        counts = np.array([w[m].sum() for m in members])
        self.priors = counts / counts.sum() if priors is None else np.asarray(priors)
        self.means = np.array([np.average(X[m], axis=0, weights=w[m]) for m in members])
        scatters = [
            (w[m, None] * (X[m] - mean)).T @ (X[m] - mean)
            for m, mean in zip(members, self.means, strict=True)
        ]
        pooled = sum(scatters) / (counts.sum() - unbiased * len(counts))
        automatic = isinstance(ridge, str)
        r = 1e-6 * np.diag(pooled) if automatic else np.broadcast_to(ridge, d)
        own = [M / (n - unbiased) for M, n in zip(scatters, counts, strict=True)]
        poolings = np.full(len(own), 0.0 if pooling == "auto" else pooling)
        if automatic and pooling == shrinkage == "auto":
            f = np.array([max(w[m].sum(), np.count_nonzero(w[m])) - 1 for m in members])
            if not spherical:
                own = with_columns_widened(own, pooled, self.means)
            if diagonal or spherical:
                ample = 40 / d if spherical else 40
            else:
                own = [with_combinations_widened(*c, pooled, r) for c in zip(own, f, strict=True)]
                ample, shrinkage = (
                    max(4 * d + 6, d * (d + 1) / 6),
                    default_shrinkage(pooled, f.sum()),
                )
            poolings, shrinkage_target = np.maximum(0, 1 - f / ample) ** 2, "diagonal"
        self.poolings = poolings
        self.shrinkage = shrinkage = 0.0 if shrinkage in ("auto", None) else shrinkage
        self.covs = []
        for C, share in zip(own, poolings, strict=True):
            S = pooled if shared_cov else (1 - share) * C + share * pooled
            sphere = np.trace(S) / d * np.eye(d)
            target = sphere if shrinkage_target == "spherical" else np.diag(np.diag(S))
            S = (1 - shrinkage) * S + shrinkage * target
            if spherical:
                S = max(np.trace(S) / d, r.mean()) * np.eye(d)
            elif diagonal:
                S = np.diag(np.maximum(np.diag(S), r))
            else:
                S = S + np.diag(r)
            self.covs.append(S)
        self.covs = np.array(self.covs)

    def _terms(self, X):
        """Squared distances and log normalisers, each (n, K), over each row's observed cells."""
        X = np.asarray(X, dtype=float)
        distances, normalisers = np.zeros((2, len(X), len(self.classes)))
        for seen in np.unique(~np.isnan(X), axis=0):
            rows = (~np.isnan(X) == seen).all(axis=1)
            for k, (mean, cov) in enumerate(zip(self.means, self.covs, strict=True)):
                if seen.any():
                    offsets, S = (X[rows] - mean)[:, seen], cov[np.ix_(seen, seen)]
                    distances[rows, k] = (offsets * np.linalg.solve(S, offsets.T).T).sum(axis=1)
                    normalisers[rows, k] = np.linalg.slogdet(2 * np.pi * S)[1]
        return distances, normalisers

    def mahalanobis(self, X):
        return self._terms(X)[0]

    def log_joint(self, X):
        with np.errstate(divide="ignore"):
            return np.log(self.priors) - sum(self._terms(X)) / 2

    def log_density(self, X):
        return logsumexp(self.log_joint(X), axis=1)

    def log_proba(self, X):
        return self.log_joint(X) - self.log_density(X)[:, None]

    def proba(self, X):
        return np.exp(self.log_proba(X))

    def predict(self, X):
        return self.classes[self.log_joint(X).argmax(axis=1)]
