"""Finds the samples that add nothing to calibration: blank ones, copies and near-duplicates."""

from __future__ import annotations

import math
import zlib
from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from oarlock.core.types import FLOAT32, Array
from oarlock.quantizer.images import image_views
from oarlock.quantizer.samples import CalibrationSample

_MOST_REMEMBERED = 512
_CELLS, _IMAGES_OF_A_BATCH, _ELEMENTS = 256, 4, 64  # that a fingerprint holds
_SAME_CELL = 0.15  # of the thumbnail's range
_SAME_ELEMENT = 0.01  # of its size
_FAINT = 0.03  # of the largest level, or of 1, near which normalized levels lie
_NOISE_SPAN = 12  # standard deviations; a word on an empty page stands out further
_FEW_VALUES = 4  # An input of so few, beside an image, holds its size or scale.


def is_blank(sample: CalibrationSample) -> bool:
    """Whether it holds nothing but images of one color, with faint noise at most."""
    views = image_views(sample.arrays)
    others = [x for x, view in zip(sample.arrays, views) if view is None]
    if len(others) == len(views) or any(math.prod(x.shape[1:]) > _FEW_VALUES for x in others):
        return False
    return all(_is_flat(view) for view in views if view is not None)


def _is_flat(images: Array) -> bool:
    faint = _FAINT * max(float(np.abs(images).max()), 1)
    spans, spreads = np.ptp(images, (2, 3)), images.std((2, 3), dtype=FLOAT32)
    return bool(((spreads <= faint) & (spans <= np.maximum(faint, _NOISE_SPAN * spreads))).all())


class DistinctSamples:
    """Numbers the distinct samples. Later ones are compared with the first few hundred."""

    def __init__(self) -> None:
        self.count = 0
        self._known: dict[Hashable, list[tuple[int, Array]]] = defaultdict(list)

    def number(self, sample: CalibrationSample) -> int:
        """The number of the earlier sample that it duplicates, or else a new number."""
        key, values, tolerances = _fingerprint(sample)
        if known := self._known.get(key):
            numbers, rows = zip(*known)
            matches = (np.abs(np.array(rows) - values) <= tolerances).all(axis=1)
            if matches.any():
                return int(numbers[matches.argmax()])
        if self.count < _MOST_REMEMBERED:
            self._known[key].append((self.count, values))
        self.count += 1
        return self.count - 1


def _fingerprint(sample: CalibrationSample) -> tuple[Hashable, Array, Array]:
    """A key that must be equal, values that must be close, and their tolerances."""
    exact: list[Hashable] = [repr(sample.lods)]
    values, tolerances = [np.zeros(0)], [np.zeros(0)]
    for x, images in zip(sample.arrays, image_views(sample.arrays)):
        if images is not None:
            cells = _thumbnails(images[:_IMAGES_OF_A_BATCH])
            exact.append(cells.shape)
            values.append(cells.ravel())
            tolerances.append(np.full(cells.size, _SAME_CELL * np.ptp(cells)))
        elif x.dtype.kind == "f" and x.size:
            # A few elements would not tell sparse arrays apart, but the places of the zeros do.
            exact.append((x.shape, zlib.crc32((x == 0).tobytes())))
            places = np.random.default_rng(0).choice(x.size, min(x.size, _ELEMENTS), replace=False)
            picked = np.nan_to_num(x.flat[places].astype(FLOAT32), posinf=0, neginf=0)
            values.append(picked)
            tolerances.append(_SAME_ELEMENT * (np.abs(picked) + np.median(np.abs(picked))))
        else:
            exact.append((x.shape, zlib.crc32(x.tobytes())))
    return tuple(exact), np.concatenate(values, dtype=FLOAT32), np.concatenate(tolerances)


def _thumbnails(images: Array) -> Array:
    """The means of square cells, less each channel's mean, which removes noise and brightness."""
    side = max(math.sqrt(math.prod(images.shape[2:]) / _CELLS), 1)
    cells = images.astype(FLOAT32)
    for axis in (3, 2):
        size = images.shape[axis]
        edges = np.linspace(0, size, max(round(size / side), 1) + 1).astype(int)
        widths = np.diff(edges).reshape(-1, *[1] * (3 - axis))
        cells = np.add.reduceat(cells, edges[:-1], axis) / widths
    return np.asarray(cells - cells.mean(axis=(2, 3), keepdims=True))
