"""Every structure's factored covariance agrees with its own dense matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gaussbayes import GaussianBayesClassifier
from support import STRUCTURES, blobs

CASES = {**STRUCTURES, "pseudo": {"singular": "pinv"}}


def fitted(arguments, backend="auto"):
    return GaussianBayesClassifier(**arguments, backend=backend).fit(*blobs(d=5))


@pytest.mark.parametrize("observed", [[1, 1, 1, 1, 1], [1, 0, 1, 1, 0]], ids=["whole", "marginal"])
@pytest.mark.parametrize("name", CASES)
def test_a_covariance_conforms(name, observed, backend):
    whole = fitted(CASES[name], backend)._current().solution.covariance
    seen, identity = np.array(observed, bool), np.eye(5)
    covariance = whole if seen.all() else whole.marginal(seen)
    for m, matrix in enumerate(whole.matrices() * np.outer(seen, seen)):
        inverse = np.linalg.pinv(matrix)
        whitener, root = covariance.whiten(m, identity), covariance.colour(m, identity)
        assert_allclose(covariance.matrices()[m], matrix)
        assert_allclose(covariance.variances[m], matrix.diagonal())
        assert_allclose(covariance.solve(m, identity), inverse, atol=1e-12)
        assert_allclose(whitener @ whitener.T, inverse, atol=1e-12)
        assert_allclose(root.T @ root, matrix, atol=1e-12)
        log_determinant = np.linalg.slogdet(matrix[np.ix_(seen, seen)])[1]
        assert_allclose(covariance.log_determinants[m], log_determinant)
        assert covariance.ranks[m] == seen.sum()
