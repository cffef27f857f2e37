"""Draw naive Bayes, LDA and QDA side by side: python examples/draw_models.py [PICTURE]."""

import sys

import numpy as np

from gaussbayes import GaussianBayesClassifier
from gaussbayes.plot import compare_models

# Three classes that lean in different directions, which only full covariances can follow.
truth = GaussianBayesClassifier.from_parameters(
    means=np.array([[-1.9, 0.6], [0.0, -0.6], [2.3, 0.9]]),
    covariances=np.array(
        [[[0.9, 0.8], [0.8, 1.1]], [[2.0, 1.3], [1.3, 1.0]], [[0.6, -0.6], [-0.6, 1.5]]]
    ),
    classes=["A", "B", "C"],
)
X, y = truth.sample(450, random_state=0)

figure = compare_models(X, y)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "models.png", dpi=110)

new_rows = truth.sample(20_000, random_state=1)
for name, flags in {
    "naive": {"diagonal": True},
    "shared": {"shared_cov": True},
    "full": {},
}.items():
    accuracy = GaussianBayesClassifier(**flags).fit(X, y).score(*new_rows)
    print(f"{name}: {accuracy:.1%} of new rows right")
