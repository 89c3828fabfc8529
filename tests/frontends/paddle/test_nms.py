"""The blockwise NMS against the definition, at sizes that span many blocks."""

import numpy as np
import pytest

from oarlock.core.ops.nms import Nms


def overlap(a, b, extra):
    if b[0] > a[2] or b[2] < a[0] or b[1] > a[3] or b[3] < a[1]:
        return 0
    shared = (min(a[2], b[2]) - max(a[0], b[0]) + extra) * (
        min(a[3], b[3]) - max(a[1], b[1]) + extra
    )
    areas = sum((box[2] - box[0] + extra) * (box[3] - box[1] + extra) for box in (a, b))
    return shared / (areas - shared)


def one_by_one(op, boxes, scores):
    """(class, box) of one image's survivors, best first."""
    found = []
    for label, row in enumerate(scores):
        ranked = sorted(range(len(row)), key=lambda i: -row[i])
        kept, tolerated = [], op.threshold
        for i in [i for i in ranked if row[i] > op.score_threshold][: op.candidates]:
            if all(overlap(boxes[i], boxes[k], op.pixel_offset) <= tolerated for k in kept):
                kept.append(i)
                tolerated *= op.eta if tolerated > 0.5 else 1
        found += [[label, i] for i in kept if label != op.background]
    return sorted(found, key=lambda pick: -scores[pick[0]][pick[1]])[: op.survivors]


@pytest.mark.parametrize("seed", range(24))
def test_agrees_with_the_definition(seed):
    random = np.random.default_rng(seed)
    count, classes = random.choice([0, 1, 150, 500]), random.integers(1, 5)
    low = random.uniform(0, random.choice([3, 20]), (2, 1, count, 2))
    boxes = np.concatenate([low, low + random.uniform(4, 9, low.shape)], -1)
    scores = np.round(random.random((2, classes, count)), random.choice([1, 6]))
    op = Nms(
        threshold=random.choice([0.2, 0.7]),
        eta=random.choice([1, 0.95]),
        pixel_offset=bool(random.integers(2)),
        score_threshold=random.choice([-1, 0.3]),
        background=random.integers(-1, 2),
        candidates=random.choice([None, 140]),
        survivors=random.choice([None, 0, 30, 200]),
    )
    rows, picks, counts = op.compute(boxes, scores)
    expected = [one_by_one(op, b[0].tolist(), s.tolist()) for b, s in zip(boxes, scores)]
    assert counts.tolist() == [len(found) for found in expected]
    assert picks.tolist() == [[i, *pick] for i, found in enumerate(expected) for pick in found]
    assert rows.tolist() == [[c, scores[i, c, n], *boxes[i, 0, n]] for i, c, n in picks]
