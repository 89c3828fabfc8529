"""The comparison behind every replay must be able to fail."""

import numpy as np
import pytest

from differential.replay import find_fault
from oarlock import LoDTensor
from recording.archive import Tensor

RECORDED = np.float32([[1, -2], [np.nan, np.inf]])


@pytest.mark.parametrize(
    ("result", "word"),
    [
        (RECORDED.astype(np.float64), "dtype"),
        (RECORDED.ravel(), "shape"),
        (RECORDED + np.float32(1e-4), "differ"),
        (np.float32([[1, -2], [0, np.inf]]), "differ"),
        (np.float32([[1, np.nan], [np.nan, np.inf]]), "differ"),
        (np.float32([[1, -2], [np.nan, -np.inf]]), "differ"),
        (LoDTensor(RECORDED, [[0, 2]]), "LoD"),
    ],
)
def test_a_wrong_result_is_a_fault(result, word):
    assert find_fault(RECORDED + np.float32(1e-6), Tensor(RECORDED, []), {}) is None
    assert word in find_fault(result, Tensor(RECORDED, []), {})


def test_a_wrong_distribution_is_a_fault():
    random = np.random.default_rng(0)
    recorded = Tensor(random.normal(size=4000), [])
    assert find_fault(random.normal(size=4000), recorded, {"random": True}) is None
    for wrong in (random.normal(0.4, 1, 4000), random.normal(0, 2, 4000)):
        assert "distributions" in find_fault(wrong, recorded, {"random": True})
