import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.preprocessing import normalize

from ollaya.learning import ridge
from ollaya.learning.ridge import Problem, Task
from tests.support.heads import clusters

RIDGE = 0.05
PEER = KernelRidge(alpha=RIDGE, kernel="rbf", gamma=1)  # for vectors of length 1, that is exp(2 cos - 2)


def problem(rows, noise=1.5):
    features, labels = clusters(rows, 4, noise=noise)
    return normalize(features - 3), (np.eye(4)[labels] - 0.25).astype(np.float32)


def test_the_exact_solution_and_its_held_out_scores_are_scikit_learns():
    vectors, targets = problem(60)
    rows = np.arange(10, 60)
    landmarks, (_, solution) = Problem(vectors, [Task(np.arange(60), targets), Task(rows, targets[rows])], RIDGE).solve(
        60
    )
    points = landmarks.vectors()
    assert_allclose(points, vectors, atol=0.003)
    assert not solution.coefficients[:, :10].any()
    assert_allclose(solution.coefficients[:, 10:].T, PEER.fit(points[rows], targets[rows]).dual_coef_, atol=1e-3)
    assert_allclose(
        solution.held_out, cross_val_predict(PEER, points[rows], targets[rows], cv=LeaveOneOut()), atol=1e-3
    )


def test_with_fewer_landmarks_a_held_out_row_is_neither_an_example_nor_a_landmark(monkeypatch):
    monkeypatch.setattr(ridge, "BLOCK", 32)
    monkeypatch.setattr(ridge, "JITTER", 0)
    monkeypatch.setattr(ridge, "SCOUTS", 10)
    vectors, targets = problem(90)
    landmarks, (solution,) = Problem(vectors, [Task(np.arange(90), targets)], RIDGE).solve(30)
    points = landmarks.vectors().astype(float)

    def predict(query, examples, basis):
        near, among = (np.exp(2 * each @ basis.T - 2) for each in (vectors[examples], basis))
        return np.exp(2 * query @ basis.T - 2) @ np.linalg.solve(
            near.T @ near + RIDGE * among, near.T @ targets[examples]
        )

    own = vectors @ points.T > 0.999
    assert own.sum() == len(points) == 30
    refitted = [predict(vectors[i], np.arange(90) != i, points[~own[i]]) for i in range(90)]
    assert_allclose(solution.held_out, refitted, atol=1e-3)
    served = np.exp(2 * vectors @ points.T - 2) @ solution.coefficients.T
    assert_allclose(served, predict(vectors, slice(None), points), atol=1e-3)


@pytest.mark.parametrize("most_landmarks", [500, 2000])
def test_rows_that_nearly_coincide_do_not_break_the_solution(most_landmarks):
    vectors, targets = problem(2000, noise=1e-4)
    _, (solution,) = Problem(vectors, [Task(np.arange(2000), targets)], RIDGE).solve(most_landmarks)
    assert_allclose(solution.held_out, targets, atol=0.02)
