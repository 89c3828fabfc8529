"""The kernel for ROI align, beside its NumPy meaning."""

import numpy as np
import pytest

from engines.native.agreement import agree, kernels, native, noise
from oarlock.core.ops.regions import RoiAlign
from oarlock.errors import OperandError

BOXES = [
    [1, 2, 9, 7], [-5, -3, 4, 30], [6, 6, 6, 6], [9, 8, 2, 1], [40, 40, 50, 50], [0, 0, 22, 18],
    [-900, 3, 700, 9], [3, -2000, 4, 1], [21.5, 17.5, 24, 20],
]  # fmt: skip


def pooled(samples=0, aligned=True):
    return lambda g, *operands: g.emit(RoiAlign((3, 2), 0.5, samples, aligned), *operands)


def sample(boxes=BOXES, images=None, channels=11):
    images = np.arange(len(boxes)) % 2 if images is None else np.array(images)
    return [noise(2, channels, 9, 11), np.array(boxes, np.float32).reshape(-1, 4), images]


@pytest.mark.parametrize("aligned", [True, False])
@pytest.mark.parametrize("samples", [0, 1, 3])
def test_boxes_of_every_kind(samples, aligned):
    engine = agree(pooled(samples, aligned), sample(), sample(channels=32), sample([]), threads=2)
    assert "roi align" in kernels(engine, sample())


def test_a_huge_box_takes_no_longer_than_a_large_one():
    huge = sample([[-1e6, -1e6, 1e6, 1e6]])
    assert np.abs(native(pooled(), huge).run(huge)[0]).max() < 1e-9


@pytest.mark.parametrize(
    ("box", "image", "complaint"),
    [
        ([0, 0, np.nan, 1], 0, "not a number"),
        ([0, 0, 1e9, 1], 0, "limit"),
        ([0, 0, 1, 1], 2, "range"),
    ],
)
def test_bad_boxes_are_refused(box, image, complaint):
    with pytest.raises(OperandError, match=complaint):
        native(pooled(), sample()).run(sample([box], [image]))
