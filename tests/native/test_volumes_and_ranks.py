"""Pooling and resizing in three dimensions, top-k, and attention's memory."""

import numpy as np
import pytest

from native.agreement import agree, kernels, noise
from oarlock.core.ops.pool import Pool
from oarlock.core.ops.reduction import Softmax, TopK
from oarlock.core.ops.resize import Resize

VOLUMES = [[noise(2, 5, 7, 9, 6)], [noise(1, 16, 4, 5, 11)], [noise(0, 3, 4, 4, 4)]]


def all_native(engine, sample):
    return not any(kernel.startswith("NumPy") for kernel in kernels(engine, sample))


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("pads", [None, ((1, 0), (1, 1), (0, 1))])
@pytest.mark.parametrize(("ceil_mode", "exclusive"), [(False, True), (True, False), (True, True)])
def test_pooling(kind, pads, ceil_mode, exclusive):
    op = Pool(kind, (3, 3, 2), (2, 1, 2), pads, ceil_mode, exclusive)
    assert all_native(agree(lambda g, x: g.emit(op, x), *VOLUMES), VOLUMES[0])


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("mapping", ["asymmetric", "half_pixel", "align_corners"])
@pytest.mark.parametrize("target", [[3, 14, 9], [7, 9, 1], np.float32([2, 1, 3])])
def test_resizing(mode, mapping, target):
    engine = agree(lambda g, x: g.emit(Resize(mode, mapping), x, g.constant(target)), *VOLUMES)
    assert all_native(engine, VOLUMES[0])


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


@pytest.mark.parametrize("depth", [26, 64])
def test_attention_passes_its_scores_on_in_strips(depth):
    def build(g, q, k, v):
        scores = g.emit(Softmax(3), g.matmul(q, g.move_axis(k, 2, 3)))
        return g.matmul(scores, v)

    sample = [noise(1, 3, 300, depth, seed=seed) / 2 for seed in range(3)]
    assert "matmul > softmax > matmul" in kernels(agree(build, sample), sample)
