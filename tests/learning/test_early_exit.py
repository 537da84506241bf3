import numpy as np
import pytest

from ollaya.learning.early_exit import exit_threshold
from ollaya.learning.metrics import Predictions


def predictions(top, wrong, options):
    labels = np.arange(len(top)) % options
    probabilities = np.repeat((1 - top)[:, None] / (options - 1), options, axis=1)
    probabilities[np.arange(len(top)), (labels + wrong) % options] = top
    return Predictions(probabilities, labels)


@pytest.mark.parametrize(
    ("rows", "options", "sure", "points"), [(3000, 40, 0.9, 0.15), (8000, 12, 0.9, 0.15), (8000, 40, 0.8, 0.3)]
)
def test_a_first_stage_is_as_sure_and_costs_as_little_as_the_manual_says(rows, options, sure, points):
    top, right, typical = np.linspace(1, 0.7, rows), np.zeros(rows, int), np.ones(rows, bool)
    late = predictions(top, right, options)
    assert exit_threshold(late, late, typical) == pytest.approx(sure, abs=1e-3)
    wrong = np.arange(1, rows + 1) % 200 == 0
    threshold = exit_threshold(predictions(top, wrong, options), late, typical)
    assert wrong[top >= threshold].sum() == int(rows * points / 100)
