"""Packed filters that Lite's converter would not write. Expected values are worked by hand."""

import numpy as np
import pytest

import oarlock
from formats import writer
from oarlock.formats.program import LITE_KERNEL

# The filter [[0, 2, 0, 3], [0, 0, 0, 5]] for planes of two floats, so one channel is 8 bytes.
PACKED = {
    "values": np.float32([2, 3, 0, 0, 5, 0, 0, 0]),
    "ends": np.int32([2, 5]),
    "jumps": np.int32([16, 16, 0, 0, 0, 0, 0, 0]),
}
X = np.arange(8, dtype="float32").reshape(1, 4, 1, 2)


def load(channels=4, attrs=None, **changes):
    declared, joined = writer.weights(PACKED | changes)
    slots = {"Input": "x", "NonZeroWeights": "values", "OcNonZeros": "ends", "Diffs": "jumps"}
    attrs = {LITE_KERNEL: "sparse_conv2d/def/4/1/1", "first_ic": 1, **(attrs or {})}
    conv = writer.op("sparse_conv2d", slots, {"Output": "y"}, **attrs)
    return oarlock.load(writer.program({"x": [1, channels, 1, 2]}, [conv], ["y"], declared), joined)


def test_the_run_tells_the_plane_size_that_the_filter_leaves_open():
    model = load()
    assert model.run({"x": X})[0].tolist() == [[[[22, 27]], [[30, 35]]]]
    with pytest.raises(oarlock.OarlockError, match="packed for another height and width"):
        model.run({"x": np.zeros((1, 4, 1, 3), "float32")})


def test_a_filter_of_zeros():
    model = load(values=np.float32([]), ends=np.int32([0, 0]), jumps=np.int32([]))
    assert model.run({"x": X})[0].tolist() == [[[[0, 0]], [[0, 0]]]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ends": np.int32([2, 9])}, "a run lies outside"),
        ({"ends": np.int32([2, 3])}, "a run lies outside"),
        ({"jumps": np.int32([6, 16, 0, 0, 0, 0, 0, 0])}, "ends inside an element"),
        ({"jumps": np.int32([0, 16, 0, 0, 0, 0, 0, 0])}, "out of order"),
        ({"channels": 2}, "channels that the input does not have"),
        ({"attrs": {"strides": [2, 2]}}, r"strides = \[2, 2\]"),
        ({"attrs": {"paddings": [0, 0, 1, 1]}}, "paddings"),
        ({"attrs": {"flag_semi": 2}}, "flag_semi = 2"),
    ],
)
def test_is_refused(changes, message):
    with pytest.raises(oarlock.OarlockError, match=message):
        load(**changes)
