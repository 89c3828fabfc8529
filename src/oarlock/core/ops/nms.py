"""Non-maximum suppression. A box is (x1, y1, x2, y2)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import numpy as np

from oarlock import limits
from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import INT64, Array, TensorType, check_dtypes, differ
from oarlock.errors import OperandError

_BLOCK = 128  # candidates that are compared with each other at once


def _check_candidates(boxes: TensorType, scores: TensorType, coordinates: int = 4) -> None:
    check_dtypes(boxes, scores, kinds="f")
    if (
        (boxes.rank, scores.rank) != (4, 3)
        or any(n != 1 and differ(n, m) for n, m in zip(boxes.shape[:2], scores.shape))
        or differ(boxes.shape[2], scores.shape[2])
    ):
        raise OperandError(f"the boxes {boxes} do not fit the scores {scores}")
    if differ(boxes.shape[3], coordinates):
        raise OperandError(f"expected boxes of {coordinates} coordinates, got {boxes}")


def _touching(a: Array, b: Array) -> Array:
    """[4, m], [4, n] → [m, n]."""
    a = a[:, :, None]
    return np.asarray(~((b[0] > a[2]) | (b[2] < a[0]) | (b[1] > a[3]) | (b[3] < a[1])))


def _overlap(a: Array, b: Array, pixel_offset: bool) -> Array:
    """Intersection over union of boxes that touch, held in columns. Two empty boxes give NaN."""
    extra = a.dtype.type(pixel_offset)

    def area(box: Array) -> Array:
        width, height = box[2:] - box[:2]
        return np.where((width < 0) | (height < 0), 0, (width + extra) * (height + extra))

    width, height = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + extra
    shared = width * height
    return np.asarray(shared / (area(a) + area(b) - shared))


def _best_first(scores: Array, places: Array, wanted: int) -> Iterator[Array]:
    """`places` in blocks by falling score, sorting no more of them than the caller takes."""
    while len(places):
        values = scores if len(places) == len(scores) else scores[places]
        cut = np.partition(values, -wanted)[-wanted] if wanted < len(values) else -np.inf
        best = places[values >= cut]
        best = best[np.argsort(-scores[best], kind="stable")]
        for start in range(0, len(best), _BLOCK):
            yield best[start : start + _BLOCK]
        places, wanted = places[values < cut], wanted * 8


@frozen
class Nms(Op):
    """(boxes [images or 1, classes or 1, n, 4], scores [images, classes, n]) → three results.

    They are the survivors as rows of (class, score, *box), their (image, class, box) indices, and
    each image's count. Within an image they come in `order`; ties go to the lower class, then box.

    A box falls if it overlaps a surviving better one of its class by more than `threshold`, which
    shrinks by `eta` with each survivor while it is above 0.5. With None, no box falls.
    """

    threshold: float | None
    eta: float = 1
    pixel_offset: bool = False  # a side is one longer than the difference of its ends
    score_threshold: float = -np.inf
    background: int = -1
    candidates: int | None = None  # for each class
    survivors: int | None = None  # for each image
    order: Literal["score", "class_then_score", "class_then_box"] = "score"

    @property
    def coordinates(self) -> int:
        return 4

    def infer(self, boxes: TensorType, scores: TensorType) -> tuple[TensorType, ...]:
        _check_candidates(boxes, scores, self.coordinates)
        if not ((self.threshold or 0) >= 0 and self.eta >= 0):
            raise OperandError(f"threshold {self.threshold} and eta {self.eta} cannot be negative")
        rows = TensorType(boxes.dtype, (None, 2 + self.coordinates))
        return rows, TensorType(INT64, (None, 3)), TensorType(INT64, scores.shape[:1])

    def compute(self, boxes: Array, scores: Array) -> tuple[Array, Array, Array]:
        boxes = np.broadcast_to(boxes, (*scores.shape, self.coordinates))
        chosen = [self._choose(boxes[image], scores[image]) for image in range(len(scores))]
        counts = [len(places) for places in chosen]
        rows = np.empty((sum(counts), 2 + self.coordinates), boxes.dtype)
        indices = np.empty((len(rows), 3), INT64)
        start = 0
        for image, places in enumerate(chosen):
            own = slice(start, start + len(places))
            labels, members = divmod(places, scores.shape[2] or 1)
            indices[own, 0], indices[own, 1], indices[own, 2] = image, labels, members
            rows[own, 0], rows[own, 1] = labels, scores[image][labels, members]
            rows[own, 2:] = boxes[image][labels, members]
            start = own.stop
        return rows, indices, np.array(counts, INT64)

    def _choose(self, boxes: Array, scores: Array) -> Array:
        """One image's survivors, as places in its flattened scores."""
        kept = self.survivors_of(boxes, scores)
        if self.order == "class_then_score":
            return kept[np.argsort(kept // (scores.shape[1] or 1), kind="stable")]
        return np.sort(kept) if self.order == "class_then_box" else kept

    def survivors_of(self, boxes: Array, scores: Array) -> Array:
        """Best first."""
        flat = scores.ravel()
        eligible = scores > scores.dtype.type(self.score_threshold)
        if 0 <= self.background < len(scores):
            eligible[self.background] = False
        places = np.flatnonzero(eligible)
        if self.survivors is None:  # Classes then have no bearing on each other.
            groups = np.split(places, np.cumsum(eligible.sum(1))[:-1])
            kept = np.concatenate([self._sweep(boxes, flat, part, len(part)) for part in groups])
            return kept[np.argsort(-flat[kept], kind="stable")]
        return self._sweep(boxes, flat, places, self.survivors)

    def _sweep(self, boxes: Array, scores: Array, places: Array, wanted: int) -> Array:
        """Only better boxes decide a box's fate, so the sweep can stop at `wanted` survivors."""
        classes, count, _ = boxes.shape
        number = scores.dtype.type
        tolerated = [number(self.threshold or 0)] * classes
        room = [count if self.candidates is None else self.candidates] * classes
        kept, kept_boxes = np.empty(0, INT64), np.empty((self.coordinates, 0), boxes.dtype)
        for block in _best_first(scores, places, max(4 * wanted, _BLOCK)):
            labels, members = divmod(block, count)
            corners = np.ascontiguousarray(boxes[labels, members].T)
            worst = np.zeros(len(block), boxes.dtype)
            _, later, overlaps = self._rivals(kept_boxes, kept // count, corners, labels)
            np.maximum.at(worst, later, overlaps)
            earlier, later, overlaps = self._rivals(corners, labels, corners, labels)
            among = np.zeros((len(block), len(block)), boxes.dtype)
            among[earlier, later] = overlaps
            threatens = set(earlier[earlier < later].tolist())
            survived = []
            for position, label in enumerate(labels.tolist()):
                room[label] -= 1
                if room[label] >= 0 and worst[position] <= tolerated[label]:
                    survived.append(position)
                    if position in threatens:
                        np.maximum(worst, among[position], out=worst)
                    if self.eta < 1 and tolerated[label] > 0.5:
                        tolerated[label] *= number(self.eta)
            kept = np.concatenate([kept, block[survived]])
            kept_boxes = np.concatenate([kept_boxes, corners[:, survived]], axis=1)
            if len(kept) >= wanted:
                break
        return kept[:wanted]

    def _rivals(self, a: Array, a_labels: Array, b: Array, b_labels: Array) -> tuple[Array, ...]:
        """The pairs of one class that touch: positions in `a`, in `b`, and overlaps."""
        if self.threshold is None or not len(a_labels):
            return np.empty(0, INT64), np.empty(0, INT64), np.empty(0, a.dtype)
        near = _touching(self._bounds(a), self._bounds(b))
        pairs = np.flatnonzero(near & (a_labels[:, None] == b_labels))
        first, second = divmod(pairs, len(b_labels))
        return first, second, self._overlaps(a.take(first, 1), b.take(second, 1))

    def _bounds(self, boxes: Array) -> Array:
        return boxes

    def _overlaps(self, a: Array, b: Array) -> Array:
        return _overlap(a, b, self.pixel_offset)


@frozen
class NmsByOperand(Op):
    """(boxes, scores, threshold) → the indices that `Nms` gives by class, then score."""

    def infer(self, boxes: TensorType, scores: TensorType, threshold: TensorType) -> TensorType:
        check_dtypes(threshold, kinds="f")
        return Nms(None).infer(boxes, scores)[1]

    def compute(self, boxes: Array, scores: Array, threshold: Array) -> Array:
        return Nms(threshold.item(), order="class_then_score").compute(boxes, scores)[1]


@frozen
class MatrixDecay(Op):
    """(boxes, scores), as for `Nms` → the scores, lowered by overlap with better boxes.

    The decay is Gaussian if there is a `sigma`, or else linear. What is no candidate gets -inf.
    """

    sigma: float | None
    pixel_offset: bool
    score_threshold: float
    candidates: int | None

    def infer(self, boxes: TensorType, scores: TensorType) -> TensorType:
        _check_candidates(boxes, scores)
        return TensorType(scores.dtype, scores.shape)

    def compute(self, boxes: Array, scores: Array) -> Array:
        boxes = np.broadcast_to(boxes, (*scores.shape, 4))
        decayed = np.full(scores.shape, -np.inf, scores.dtype)
        eligible = scores > scores.dtype.type(self.score_threshold)
        for group in zip(*np.nonzero(eligible.any(2))):
            places = np.flatnonzero(eligible[group])
            places = places[np.argsort(-scores[group][places], kind="stable")][: self.candidates]
            limits.TENSOR_BYTES.check(len(places) ** 2, "the overlaps of matrix NMS")
            decay = self.decay_of(np.ascontiguousarray(boxes[group][places].T))
            decayed[group][places] = scores[group][places] * decay
        return decayed

    def decay_of(self, corners: Array) -> Array:
        # A pair that does not touch has a factor of at least 1, and so no effect.
        better, worse = np.nonzero(np.triu(_touching(corners, corners), 1))
        overlaps = _overlap(corners[:, better], corners[:, worse], self.pixel_offset)
        worst = np.zeros(corners.shape[1], corners.dtype)
        np.fmax.at(worst, worse, overlaps)
        if self.sigma is None:
            factors = (1 - overlaps) / (1 - worst[better])
        else:
            factors = np.exp((worst[better] ** 2 - overlaps**2) * self.sigma)
        decay = np.ones_like(worst)
        np.fmin.at(decay, worse, factors)
        return decay
