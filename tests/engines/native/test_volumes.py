"""Pooling and resizing in three dimensions."""

import numpy as np
import pytest

from engines.native.agreement import agree, kernels, noise
from oarlock.core.ops.pool import Pool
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
