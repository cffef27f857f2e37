"""The three models, in our words and in scikit-learn's, and the answers that are right."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, special
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

from gaussbayes import GaussianBayesClassifier

CONTENDERS = ["native", "numpy", "sklearn"]
MODELS = {"naive": {"diagonal": True}, "shared": {"shared_cov": True}, "full": {}}
SKLEARN = {
    "naive": partial(GaussianNB, var_smoothing=0),
    "shared": partial(LinearDiscriminantAnalysis, solver="lsqr"),  # Its quickest solver.
    "full": partial(QuadraticDiscriminantAnalysis, tol=0),  # Or it refuses small variances.
}


def estimator(model, contender="native", **settings):
    """Return an estimator that is not fitted. `pooling=0` asks for the textbook's estimate."""
    if contender == "sklearn":
        return SKLEARN[model]()
    return GaussianBayesClassifier(backend=contender, **MODELS[model], **{"pooling": 0} | settings)


class Gaussians(NamedTuple):
    """A model as plain arrays, over the features that count."""

    model: str
    counted: np.ndarray  # A mask of the features that vary in training.
    means: np.ndarray
    roots: np.ndarray  # Each class's Cholesky factor, or its standard deviations if naive.
    constants: np.ndarray  # The log joint at each class's mean.

    @classmethod
    def _from_moments(cls, model, X, priors, means, spreads):
        counted = X.min(axis=0) < X.max(axis=0)
        if model == "naive":
            roots = scales = np.sqrt(spreads[:, counted])
        else:
            covs = spreads[:1] if model == "shared" else spreads
            roots = np.linalg.cholesky(covs[:, counted][:, :, counted])
            roots = np.broadcast_to(roots, (len(means), *roots.shape[1:]))
            scales = np.diagonal(roots, axis1=1, axis2=2)
        constants = np.log(priors) - np.log(scales * np.sqrt(2 * np.pi)).sum(axis=1)
        return cls(model, counted, means[:, counted], roots, constants)

    @classmethod
    def of(cls, fitted, model, X):
        """Take the parameters of one of our estimators, which was fitted to X."""
        spreads = fitted.vars_ if model == "naive" else fitted.covs_
        return cls._from_moments(model, X, fitted.priors_, fitted.means_, spreads)

    @classmethod
    def textbook(cls, model, X, y, ridge=0):
        """Estimate them by maximum likelihood, with nothing from the package."""
        priors = np.bincount(y) / len(y)
        classes = [X[y == k] for k in range(len(priors))]
        means = np.array([rows.mean(axis=0) for rows in classes])
        if model == "naive":
            spreads = np.maximum([rows.var(axis=0) for rows in classes], ridge)
        else:
            spreads = np.array([np.cov(rows.T, bias=True) for rows in classes])
            if model == "shared":
                spreads = np.average(spreads, axis=0, weights=priors, keepdims=True)
            spreads += ridge * np.eye(X.shape[1])
        return cls._from_moments(model, X, priors, means, spreads)

    def log_joint(self, X):
        """Score every row and class in float64."""
        X, squares = X[:, self.counted].astype(np.float64), []
        if self.model == "shared":
            whiten = partial(linalg.solve_triangular, self.roots[0], lower=True)
            rows = whiten(X.T).T
            squares = [((rows - mean) ** 2).sum(axis=1) for mean in whiten(self.means.T).T]
        elif self.model == "naive":
            for mean, root in zip(self.means, self.roots, strict=True):
                squares.append((((X - mean) / root) ** 2).sum(axis=1))
        else:
            for mean, root in zip(self.means, self.roots, strict=True):
                white = linalg.solve_triangular(root, (X - mean).T, lower=True, check_finite=False)
                squares.append((white**2).sum(axis=0))
        return self.constants - np.transpose(squares) / 2

    def check(self, answers, X):
        """Check labels or probabilities, on a thousand rows from all over X."""
        assert len(answers) == len(X)
        rows = slice(None, None, len(X) // 1000 + 1)
        check(answers[rows], self.log_joint(X[rows]))


def count_wrong(answers, log_joint):
    """Count the wrong labels, or the rows of probabilities that are not what their dtype allows."""
    assert len(answers) == len(log_joint)
    if answers.ndim == 2:
        tolerance = 1e-3 if answers.dtype == np.float32 else 1e-6
        right = (np.abs(answers - special.softmax(log_joint, axis=1)) <= tolerance).all(axis=1)
    else:  # Two float64 computations can break a tie differently, and nothing more.
        right = log_joint[np.arange(len(answers)), answers] >= log_joint.max(axis=1) - 1e-8
    return int((~right).sum())


def check(answers, log_joint):
    wrong = count_wrong(answers, log_joint)
    assert wrong == 0, f"{wrong} of {len(answers)} rows differ from float64 scoring"
