"""Print a Markdown table of accuracy against training size, for each structure and regularisation.

The three classes have 20 correlated features, and covariances that are alike but not equal. So only
the full model is right in the limit, and the simpler ones win while rows are few. The default moves
from one to the other.
"""

import warnings

import numpy as np

from gaussbayes import GaussianBayesClassifier

CLASSES, FEATURES, REPEATS = 3, 20, 20
SIZES = [5, 10, 25, 50, 100, 300, 3000]  # Rows a class.
MODELS = [
    {"shared_cov": True, "spherical": True},
    {"spherical": True},
    {"shared_cov": True, "diagonal": True},
    {"diagonal": True},
    {"shared_cov": True},
    {"pooling": 0},  # The textbook's QDA.
    {"pooling": 0.5},
    {},
]

rng = np.random.default_rng(0)
lags = np.abs(np.subtract.outer(np.arange(FEATURES), np.arange(FEATURES)))
units = rng.uniform(0.5, 2, FEATURES)
common = np.linalg.cholesky(0.5**lags) * units[:, None]
factors = common @ (np.eye(FEATURES) + rng.normal(0, 0.06, (CLASSES, FEATURES, FEATURES)))
means = rng.normal(0, 0.33, (CLASSES, FEATURES)) * units
truth = GaussianBayesClassifier.from_parameters(means, factors @ factors.transpose(0, 2, 1))
X_test, y_test = truth.sample(10_000, random_state=rng)

accuracy = np.zeros((len(MODELS), len(SIZES)))
for column, size in enumerate(SIZES):
    y = np.repeat(np.arange(CLASSES), size)
    for _ in range(REPEATS):
        noise = rng.standard_normal((CLASSES, size, FEATURES))
        X = (means[:, None] + noise @ factors.transpose(0, 2, 1)).reshape(-1, FEATURES)
        for row, arguments in enumerate(MODELS):
            with warnings.catch_warnings():  # Having too few rows is the point here.
                warnings.filterwarnings("ignore", "The covariance of")
                model = GaussianBayesClassifier(**arguments).fit(X, y)
            accuracy[row, column] += np.mean(model.predict(X_test) == y_test) / REPEATS

print("| Arguments | Parameters |", " | ".join(f"{size:,}" for size in SIZES), "|")
print("|---|" + "--:|" * (1 + len(SIZES)))
for arguments, scores in zip(MODELS, accuracy, strict=True):
    name = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    count = GaussianBayesClassifier(**arguments).fit(X_test, y_test).n_parameters_
    is_best = scores == accuracy.max(axis=0)
    cells = [
        f"**{100 * score:.1f}**" if best else f"{100 * score:.1f}"
        for score, best in zip(scores, is_best, strict=True)
    ]
    print(f"| {f'`{name}`' if name else 'The default'} | {count} |", " | ".join(cells), "|")
print(
    f"\nTest accuracy in percent by rows a class, the mean of {REPEATS} training sets. "
    f"The true parameters score {100 * truth.score(X_test, y_test):.1f}."
)
