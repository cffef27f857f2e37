"""Calibrated models with chosen values, and what SciPy says that they should give."""

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal, multivariate_t

from gaussbayes._stats.calibration import Calibration


def with_calibration(estimator, temperature, df):
    """Give a fitted estimator this temperature and these tails."""
    return estimator._commit(estimator._current().with_calibration(Calibration(temperature, df)))


def log_densities(X, means, covariances, df):
    """Return (n, count), each over the row's observed cells."""
    logs = np.zeros((len(X), len(means)))
    for seen in np.unique(~np.isnan(X), axis=0):
        rows = (~np.isnan(X) == seen).all(axis=1)
        for k, (mean, cov) in enumerate(zip(means, covariances, strict=True)):
            if seen.any():
                parameters = mean[seen], cov[np.ix_(seen, seen)]
                law = multivariate_t(*parameters, df=df) if df else multivariate_normal(*parameters)
                logs[rows, k] = law.logpdf(X[rows][:, seen])
    return logs


def assert_scores(model, X, joint, distances, costs=None):
    """Check every scoring method against the log joint and the distances of a reference."""
    close, rows = {"rtol": 1e-8, "atol": 1e-8}, np.arange(len(X))
    tempered = joint / model.temperature_
    proba, density = softmax(tempered, axis=1), logsumexp(joint, axis=1)
    codes = joint.argmax(axis=1) if costs is None else (proba @ costs).argmin(axis=1)
    np.testing.assert_allclose(model.predict_joint_log_proba(X), joint, **close)
    np.testing.assert_allclose(model.score_samples(X), density, **close)
    np.testing.assert_allclose(model.predict_proba(X), proba, **close)
    log_proba = tempered - logsumexp(tempered, axis=1, keepdims=True)
    np.testing.assert_allclose(model.predict_log_proba(X), log_proba, **close)
    np.testing.assert_allclose(model.mahalanobis(X), distances, **close)
    np.testing.assert_array_equal(model.predict(X), codes)
    labels, shares = model.predict_top_k(X, 2)
    np.testing.assert_array_equal(labels, np.argsort(-joint, axis=1, kind="stable")[:, :2])
    np.testing.assert_allclose(shares, np.take_along_axis(proba, labels, axis=1), **close)
    found = model.classify(X)
    np.testing.assert_array_equal(found.label, codes)
    expected = proba[rows, codes], distances[rows, codes], density
    np.testing.assert_allclose(found[1:4], expected, **close)


def student_rows(rng, n, means, covariances, priors, df):
    """Draw labelled rows. Without a df they are Gaussian."""
    y = rng.choice(len(means), n, p=priors)
    noise = np.einsum(
        "nij,nj->ni", np.linalg.cholesky(covariances)[y], rng.standard_normal((n, means.shape[1]))
    )
    return means[y] + noise * (np.sqrt(df / rng.chisquare(df, (n, 1))) if df else 1), y
