import numpy as np
import pytest

from engines.native.agreement import agree, noise
from oarlock.core.ops.reduction import TopK


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("axis", [0, 1])
def test_top_k_with_ties_and_nan(axis, largest):
    plain, holed = noise(90, 70), noise(90, 70)
    holed[::7, ::9] = np.nan
    tied_inside = np.where(np.abs(plain) > 2.2, 9 * np.sign(plain), plain).astype(np.float32)
    samples = [
        [x] for x in (plain, holed, tied_inside, np.round(plain), np.full_like(plain, np.nan))
    ]
    agree(lambda g, x: g.emit_all(TopK(axis, largest), x, g.ints([6])), *samples, tolerance=0)
