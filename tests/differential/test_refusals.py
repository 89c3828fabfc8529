"""Recorded models given operands that Paddle would refuse too, or that change a declared rank."""

import numpy as np
import pytest

import oarlock
from differential.replay import feed, model_folder, recordings

CASES = [
    ("indexing", "embedding", {"x0": np.int64([[0, 6, 1, 1]])}, "index 6 is out of range"),
    ("indexing", "embedding", {"x0": np.int64([[0, -2, 1, 1]])}, "index -2 is out of range"),
    ("indexing", "one_hot", {"x0": np.int64([[0, 6, 1, 1]])}, "out of range for the depth"),
    ("indexing", "scatter", {"x1": np.int64([0, 1, 3])}, "index 3 is out of range"),
    ("indexing", "gather_axis_tensor", {"x2": np.int64([3])}, "axis is out of range"),
    ("shapes", "split", {"x0": np.zeros((2, 3, 5), "f")}, "does not match the sections"),
    ("shapes", "unstack+unbind", {"x0": np.zeros((2, 4, 4), "f")}, "does not have size 3"),
    ("shapes", "squeeze", {"x0": np.zeros((2, 1, 1, 1), "f")}, "changes the rank"),
    ("shapes", "repeat_each", {"x1": np.int32([1, -1, 2])}, "repeat count is negative"),
    ("shapes", "crop_tensor", {"x2": np.int32([0, 2, 0])}, "crop leaves the input"),
    ("graphs", "send_u_recv", {"x1": np.int64([0, 1, 2, 0, -1])}, "src_index is out of range"),
    ("graphs", "send_u_recv_sized", {"x2": np.int64([0, 1, 2, 0, 5])}, "dst_index is out of range"),
    ("graphs", "send_ue_recv", {"x1": np.ones((1, 3), "f")}, "y and src_index differ"),
    ("graphs", "send_uv", {"x3": np.int64([0])}, "src_index and dst_index differ"),
    ("graphs", "segment_pool", {"x1": np.int64([0, 2, 1, 3])}, "must be sorted"),
    ("graphs", "segment_pool_vector", {"x1": np.int32([-1, 0, 1, 3])}, "must be sorted"),
    ("search", "topk_tensor", {"x1": np.int32([9])}, "cannot take 9 elements"),
    ("search", "bincount", {"x0": np.int64([0, 1, 2, 3, 4, -1])}, "is negative"),
    ("linalg", "inverse+det+slogdet", {"x0": np.ones((1, 3, 3))}, "singular"),
    ("linalg", "einsum", {"x1": np.zeros((2, 5, 2), "f")}, "cannot multiply"),
    ("creation", "multinomial_once", {"x0": np.float32([[0, 0, 0, 1]])}, "too few probabilities"),
]


@pytest.mark.parametrize("engine", ["reference", "native"])
@pytest.mark.parametrize("release", ["2.6", "3.3"])
@pytest.mark.parametrize(("family", "name", "changes", "message"), CASES, ids=[c[1] for c in CASES])
def test_is_refused(family, name, changes, message, release, engine):
    recording = recordings()[f"{family}-{release}-{name}"]
    with model_folder(recording) as folder:
        predictor = oarlock.load(folder).compile(engine=engine)
    with pytest.raises(oarlock.OarlockError, match=message):
        predictor.run(feed(recording.samples[0]) | changes)
