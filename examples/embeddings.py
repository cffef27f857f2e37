"""Classify embeddings, reject those of unknown topics, and go on learning new topics."""

from typing import Any

import numpy as np

from gaussbayes import GaussianBayesClassifier, GaussianBayesClassifierCV

DIMENSION, MEANINGS, KNOWN, UNKNOWN = 96, 24, 30, 10
rng = np.random.default_rng(0)
centres = rng.normal(0, 1.5, (KNOWN + UNKNOWN, MEANINGS))
rotation = np.linalg.qr(rng.standard_normal((DIMENSION, DIMENSION)))[0]
mixing = np.geomspace(1, 0.1, DIMENSION)[:, None] * rotation


def embed(topics: np.ndarray) -> np.ndarray:
    """Stand in for a network. Few directions tell the topic, and texts vary in how odd they are."""
    X = rng.standard_normal((len(topics), DIMENSION))
    X[:, MEANINGS:] *= rng.lognormal(0, 0.4, (len(topics), 1))
    X[:, :MEANINGS] += centres[topics]
    return (X @ mixing).astype(np.float32)


def rejected(model: Any, X: np.ndarray, by: str) -> float:
    return float(np.mean(~model.classify(X, reject=0.01, by=by).accepted))


y_train, y_test = rng.integers(0, KNOWN, (2, 3000))
X_train, X_test = embed(y_train), embed(y_test)
strangers = rng.integers(KNOWN, KNOWN + UNKNOWN, 1000)
X_unknown = embed(strangers)

# One Gaussian a topic keeps the model able to stream.
search = GaussianBayesClassifierCV(n_components=1).fit(X_train, y_train)
print(f"chose {search.best_params_}")
print(f"known topics right: {search.score(X_test, y_test):.1%}")

# A posterior always favours some topic, so rejection goes by distance. Chi-square trusts the
# Gaussian's tails, and refuses far too much. The relative distance discounts mere oddness.
plain = GaussianBayesClassifier(shared_cov=True).fit(X_train, y_train)
print("rejected at reject=0.01    known  unknown")
for name, model, by in [
    ("chi-square", plain, "chi2"),
    ("calibrated", search, "distance"),
    ("calibrated, relative", search, "relative"),
]:
    print(f"{name:24}{rejected(model, X_test, by):8.1%}{rejected(model, X_unknown, by):9.1%}")

# New topics need no second search, and the calibration stays.
model = search.best_estimator_.partial_fit(X_unknown[:500], strangers[:500])
print(f"new topics right, once learnt: {model.score(X_unknown[500:], strangers[500:]):.1%}")
