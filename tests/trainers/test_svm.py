import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import LinearSVC

from mscgl.models.linear import svm

ROWS, FEATURES, CLASSES = 300, 200, 4


@pytest.fixture(scope="module")
def problem():
    """Sparse rows of length 1, noisy labels, and uneven costs, some of them 0."""
    random = np.random.default_rng(0)
    x = random.random((ROWS, FEATURES)) * (random.random((ROWS, FEATURES)) < 0.1)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    scores = x @ random.normal(size=(FEATURES, CLASSES)) + random.normal(0, 0.3, (ROWS, CLASSES))
    costs = random.choice([0, 0.3, 0.7, 1], ROWS).astype(np.float32)
    return sparse.csr_array(x.astype(np.float32)), scores.argmax(axis=1), costs


def test_it_finds_the_weights_of_scikit_learn(problem):
    x, labels, costs = problem
    expected = LinearSVC(C=1, fit_intercept=False, tol=1e-8).fit(x.toarray(), labels, costs).coef_.T
    weights = svm.fit(x, labels, costs, CLASSES, FEATURES)
    np.testing.assert_allclose(weights.toarray(), expected, atol=0.005)
    np.testing.assert_allclose(svm.margins(x, weights), x @ expected, atol=0.005)


def test_from_a_start_the_gradient_of_its_objective_vanishes(problem):
    x, labels, costs = problem
    start = np.random.default_rng(1).normal(size=(FEATURES, CLASSES)).astype(np.float32)
    weights = svm.fit(
        x, labels, costs, CLASSES, FEATURES, lambda label: (start[:, label].copy(), 0 * costs)
    ).toarray()
    signs = np.where(labels[:, None] == np.arange(CLASSES), 1, -1)
    pull = 2 * x.T @ (costs[:, None] * signs * (1 - signs * (x @ weights)).clip(0))
    assert np.abs(weights - start).max() > 1
    np.testing.assert_allclose(weights - start, pull, atol=0.02)


def test_each_class_keeps_its_largest_weights(problem):
    whole, cut = (svm.fit(*problem, CLASSES, keep).toarray() for keep in (FEATURES, 20))
    np.testing.assert_array_equal(cut, whole * (np.abs(whole) >= np.sort(np.abs(whole), axis=0)[-20]))
