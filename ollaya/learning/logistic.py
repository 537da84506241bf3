"""Multinomial logistic regression on sparse features, with the logits that each row gets when its fold is left out."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.special import softmax

from ollaya.learning.ridge import DUAL_COPIES, FOLDS, Solution
from ollaya.schema.arrays import Ints, Singles

STEPS, DECAY, EPSILON = 16, 1 / 30, 0.01


def solve(features: sparse.csr_array, shares: Singles, groups: Ints, copies: Singles) -> Solution:
    """`shares` is each row's distribution over the options. Of a row with several copies, only one is left out."""
    copies, held_out = np.minimum(copies, DUAL_COPIES), np.empty_like(shares)
    for fold in range(FOLDS):
        rows = groups % FOLDS == fold
        left = np.maximum(copies - rows, 0)
        (kept,) = np.nonzero(left)
        held_out[rows] = features[rows] @ _adagrad(features[kept], shares[kept], left[kept])
    return Solution(_adagrad(features, shares, copies), held_out)


def _adagrad(features: sparse.csr_array, shares: Singles, copies: Singles) -> Singles:
    """Duchi et al., 2011, on all rows at once. A rare n-gram takes as long a step as a common one, so a few will do."""
    weights = np.zeros((features.shape[1], shares.shape[1]), np.float32)
    squares = np.zeros_like(weights)
    for _ in range(STEPS):
        gradient = features.T @ (copies[:, None] * (softmax(features @ weights, axis=1) - shares)) + DECAY * weights
        squares += np.square(gradient)
        weights -= gradient / (np.sqrt(squares) + EPSILON)
    return weights
