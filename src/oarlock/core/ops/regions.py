"""Pooling over boxes of a feature map."""

from __future__ import annotations

import numpy as np

from oarlock import limits
from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.ops.indexing import check_indices
from oarlock.core.types import INT64, Array, TensorType, check_dtypes, differ
from oarlock.errors import OperandError


@frozen
class RoiPooling(Op):
    """(x [images, channels, h, w], boxes [n, 4], each box's image [n]) → [n, channels, *sizes]."""

    sizes: tuple[int, int]
    scale: float  # from the boxes' coordinates to x's

    def infer(self, x: TensorType, boxes: TensorType, images: TensorType) -> TensorType:
        check_dtypes(images, kinds="i")
        if (
            (x.rank, boxes.rank, images.rank) != (4, 2, 1)
            or differ(boxes.shape[1], 4)
            or differ(boxes.shape[0], images.shape[0])
            or min(self.sizes) < 1
            or 0 in x.shape[2:]
        ):
            raise OperandError(f"cannot pool {x} over {boxes} to the size {list(self.sizes)}")
        dtype = check_dtypes(x, boxes, kinds="f")
        return TensorType(dtype, (boxes.shape[0], x.shape[1], *self.sizes))

    def _scaled(self, boxes: Array) -> Array:
        scaled = boxes * boxes.dtype.type(self.scale)
        if not (np.abs(scaled) < 2**31).all():
            raise OperandError("a box has a coordinate that is huge or not a number")
        return np.asarray(scaled)


@frozen
class RoiAlign(RoiPooling):
    """Each bin is the mean of `samples`² bilinear samples; with 0, of about one for each pixel.

    `aligned` puts pixel centers at halves. Without it, a box is at least one pixel wide.
    """

    samples: int
    aligned: bool

    def compute(self, x: Array, boxes: Array, images: Array) -> Array:
        corners = self._scaled(boxes) - x.dtype.type(0.5 * self.aligned)
        rows, tops, bottoms = self._weights(corners[:, 1::2], self.sizes[0], x.shape[2])
        columns, lefts, rights = self._weights(corners[:, ::2], self.sizes[1], x.shape[3])
        y = np.zeros((len(boxes), *self.sizes, x.shape[1]), x.dtype)
        pixels = np.ascontiguousarray(np.moveaxis(x, 1, -1)) if len(boxes) else x
        spans = zip(check_indices(images, len(x), wraps=False), tops, bottoms, lefts, rights)
        for box, (image, top, bottom, left, right) in enumerate(spans):
            patch = pixels[image, top:bottom, left:right]
            banded = rows[box, :, top:bottom] @ patch.reshape(bottom - top, -1)
            bands = banded.reshape(self.sizes[0], *patch.shape[1:])
            np.matmul(columns[box, :, left:right], bands, out=y[box])
        return np.moveaxis(y, -1, 1)

    def _weights(self, spans: Array, bins: int, size: int) -> tuple[Array, ...]:
        """Sampling is separable: one axis's [n, bins, size] weights, and the span they fill."""
        dtype, (starts, ends) = spans.dtype, spans.T
        step = (ends - starts if self.aligned else np.maximum(ends - starts, 1)) / dtype.type(bins)
        counts = np.full(len(step), self.samples) if self.samples else np.ceil(step).clip(0)
        counts = counts.astype(INT64)
        limits.TENSOR_BYTES.check(int(counts.sum()) * bins * 64, "the samples of roi_align")
        box = np.repeat(np.arange(len(counts)), counts)[:, None]
        nth = np.arange(len(box))[:, None] - (np.cumsum(counts) - counts)[box]
        count = counts[box].astype(dtype)
        offsets = np.arange(bins, dtype=dtype) + (nth + 0.5).astype(dtype) / count
        places = starts[box] + step[box] * offsets
        shares = ((places >= -1) & (places <= size)) / count
        places = places.clip(0, size - 1)
        below = places.astype(INT64)
        weights = np.zeros((len(counts), bins, size), dtype)
        upper = (shares * (places - below)).astype(dtype)
        np.add.at(weights, (box, np.arange(bins), below), shares - upper)
        np.add.at(weights, (box, np.arange(bins), np.minimum(below + 1, size - 1)), upper)
        used = np.asarray(weights.any(1))
        return weights, used.argmax(1), size - used[:, ::-1].argmax(1)


@frozen
class RoiAlignMax(RoiAlign):
    """As ONNX has it: each bin is the largest of the four weighted terms of all its samples."""

    def compute(self, x: Array, boxes: Array, images: Array) -> Array:
        corners = self._scaled(boxes) - x.dtype.type(0.5 * self.aligned)
        y = np.zeros((len(boxes), x.shape[1], *self.sizes), x.dtype)
        for box, image in enumerate(check_indices(images, len(x), wraps=False)):
            rows, row_shares = self._taps(corners[box, 1::2], self.sizes[0], x.shape[2])
            columns, column_shares = self._taps(corners[box, ::2], self.sizes[1], x.shape[3])
            count = rows.size * columns.size
            limits.check_tensor(count * x.shape[1] * x.itemsize, "the samples of roi_align")
            if count:
                terms = x[image][:, rows][..., columns] * row_shares[..., None, None]
                y[box] = (terms * column_shares).max((2, 4))
        return y

    def _taps(self, span: Array, bins: int, size: int) -> tuple[Array, Array]:
        """On one axis, the pixels that each bin reads and their weights."""
        start, end = span
        step = (end - start if self.aligned else max(end - start, 1)) / bins
        count = self.samples or max(int(np.ceil(step)), 0)
        limits.check_tensor(count * bins * 64, "the samples of roi_align")
        places = start + step * (np.arange(bins)[:, None] + (np.arange(count) + 0.5) / count)
        inside = (places >= -1) & (places <= size)
        places = places.clip(0, size - 1)
        below = places.astype(INT64)
        shares = np.hstack([(below + 1 - places) * inside, (places - below) * inside])
        return np.hstack([below, np.minimum(below + 1, size - 1)]), shares


@frozen
class RoiMaxPool(RoiPooling):
    """Boxes are rounded to whole pixels, ends included. A bin outside the map gives 0."""

    def compute(self, x: Array, boxes: Array, images: Array) -> Array:
        scaled = self._scaled(boxes)
        corners = np.trunc(scaled + np.copysign(0.5, scaled, dtype=np.float64)).astype(INT64)
        rows = self._bins(corners[:, 1::2], self.sizes[0], x.shape[2])
        columns = self._bins(corners[:, ::2], self.sizes[1], x.shape[3])
        y = np.zeros((len(boxes), *self.sizes, x.shape[1]), x.dtype)
        pixels = np.ascontiguousarray(np.moveaxis(x, 1, -1))
        for box, image in enumerate(check_indices(images, len(x), wraps=False)):
            first, last = columns[box][0][0], columns[box][-1][1]
            for row, (top, bottom) in enumerate(rows[box]):
                if top == bottom:
                    continue
                band = pixels[image, top:bottom, first:last].max(0)
                for column, (left, right) in enumerate(columns[box]):
                    if left < right:
                        y[box, row, column] = band[left - first : right - first].max(0)
        return np.moveaxis(y, -1, 1)

    @staticmethod
    def _bins(spans: Array, bins: int, size: int) -> list[list[list[int]]]:
        starts, ends = spans.T
        step = np.maximum(ends - starts + 1, 1).astype(np.float32) / np.float32(bins)
        edges = step[:, None] * np.arange(bins + 1, dtype=np.float32)
        bounds = np.stack([np.floor(edges[:, :-1]), np.ceil(edges[:, 1:])], -1).astype(INT64)
        listed: list[list[list[int]]] = (bounds + starts[:, None, None]).clip(0, size).tolist()
        return listed
