import numpy as np
import pytest

from ollaya._native import heads


@pytest.mark.parametrize(("count", "width"), [(0, 2), (3, 1), (4, 8), (151, 77)])
def test_rows_are_added_one_after_the_other(count, width):
    rng = np.random.default_rng(count)
    weights, values = rng.standard_normal((200, width), np.float32), rng.random(count, np.float32)
    positions, wanted = rng.integers(0, 199, count, np.int32), weights[-1].astype(np.float64)
    for position, value in [*zip(positions, values, strict=True)] * 2:
        wanted += float(value) * 2**-0.5 * weights[position].astype(np.float64)
    fields = [(positions.tobytes(), values.tobytes(), count, count)] * 2
    assert heads.Linear(weights).scores(fields).tolist() == wanted.tolist()
    assert heads.Linear(weights[:0]).scores(fields).tolist() == [0] * width


@pytest.mark.parametrize("position", [-1, 2])
def test_a_row_that_is_not_there_is_refused(position):
    with pytest.raises(IndexError):
        heads.Linear(np.zeros((2, 3), np.float32)).scores([(np.int32(position).tobytes(), bytes(4), 1, 1)])
