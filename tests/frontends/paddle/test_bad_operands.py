"""Recorded network and detection models, given operands that do not fit."""

import numpy as np
import pytest

import oarlock
from differential.replay import feed, model_folder, recordings

BOW_TIE = np.float32([0, 0, 2, 2, 2, 0, 0, 3])
CASES = [
    ("conv", "plain", {"x0": np.zeros((1, 4, 2, 2), "f")}, "smaller than the window"),
    ("conv", "transposed_to_tensor_size", {"x2": np.int32([9, 8])}, "size"),
    ("conv", "transposed_to_tensor_size", {"x2": np.int32([6, 8])}, "size"),
    ("conv", "deformable", {"x1": np.zeros((1, 24, 5, 3), "f")}, "size of the output"),
    ("resize", "nearest_by_size_tensor", {"x1": np.int32([0, 3])}, "cannot resize"),
    ("resize", "nearest_by_scale_tensor", {"x1": np.float32([np.nan, 1])}, "must be positive"),
    ("spatial", "unfold", {"x0": np.zeros((1, 2, 1, 4), "f")}, "smaller than the window"),
    ("detection", "roi_align", {"x2": np.int32([3, 0, 1])}, "do not add up"),
    ("detection", "roi_align", {"x2": np.int32([4, -1, 2])}, "negative"),
    ("detection", "roi_align", {"x2": np.int32([3, 2])}, "different numbers of images"),
    ("detection", "roi_align", {"x1": np.full((5, 4), np.nan, "f")}, "not a number"),
    ("detection", "roi_align", {"x1": np.float32([[0, 0, 1e9, 1e9]] * 5)}, "past the limit"),
    ("nms", "multiclass", {"x0": np.zeros((3, 29, 4), "f")}, "do not fit the scores"),
    ("nms", "multiclass", {"x0": np.zeros((3, 30, 8), "f")}, "4 coordinates"),
    ("nms", "multiclass_quadrilaterals", {"x0": np.zeros((3, 30, 4), "f")}, "index"),
    ("nms", "multiclass_quadrilaterals", {"x0": np.zeros((3, 30, 16), "f")}, "8 coordinates"),
    ("nms", "multiclass_quadrilaterals", {"x0": np.tile(BOW_TIE, (3, 30, 1))}, "sides cross"),
    ("losses", "likelihood", {"x1": np.int64([0, 0, 0, 0, 0, -1])}, "label is negative"),
    ("losses", "likelihood", {"x1": np.int64([0, 0, 0, 0, 0, 3])}, "index 3 is out of range"),
]


@pytest.mark.parametrize("engine", ["reference", "native"])
@pytest.mark.parametrize(("family", "name", "changes", "message"), CASES, ids=[c[1] for c in CASES])
def test_is_refused(family, name, changes, message, engine):
    recording = recordings()[f"{family}-3.3-{name}"]
    with model_folder(recording) as folder:
        predictor = oarlock.load(folder).compile(engine=engine)
    with pytest.raises(oarlock.OarlockError, match=message):
        predictor.run(feed(recording.samples[0]) | changes)
