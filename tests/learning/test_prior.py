import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from ollaya.learning.prior import SCALE, Prior, solve_from
from ollaya.learning.ridge import Problem, solve_primal

RNG = np.random.default_rng(0)
FEATURES, TRUE = RNG.standard_normal((60, 40), np.float32), RNG.standard_normal((40, 2), np.float32)
TARGETS = FEATURES @ TRUE + RNG.standard_normal((60, 2), np.float32)


def solved(weights):
    problem, prior = Problem(TARGETS, np.arange(60), np.ones(60, np.float32), 5), Prior(weights, FEATURES @ weights)
    return solve_from(prior, lambda each: solve_primal(FEATURES.__getitem__, each), problem, [slice(0, 2)])


def scale_of(weights):
    plain, same = (Ridge(5, fit_intercept=False).fit(FEATURES, y).coef_.T for y in (TARGETS, FEATURES @ weights))
    return np.median((solved(weights).weights - plain) / (weights - same))


def test_it_is_a_ridge_regression_on_what_the_other_model_leaves():
    found, start = solved(TRUE), scale_of(TRUE) * TRUE

    def fitted(rows):
        return start + Ridge(5, fit_intercept=False).fit(FEATURES[rows], (TARGETS - FEATURES @ start)[rows]).coef_.T

    assert_allclose(found.weights, fitted(slice(None)), atol=1e-3)
    assert_allclose(found.held_out, [FEATURES[i] @ fitted(np.arange(60) != i) for i in range(60)], atol=5e-3)


def test_the_labels_decide_how_far_the_other_model_counts():
    assert (scale_of(TRUE), scale_of(-TRUE)) == pytest.approx((1, 0), abs=0.25)
    assert 0 <= scale_of(RNG.permutation(TRUE)) < SCALE  # one that knows nothing
