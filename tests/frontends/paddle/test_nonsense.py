"""One case for each kind of fault that fuzzing has found."""

import numpy as np
import pytest

import oarlock
from formats import writer
from formats.writer import field, op

X = np.ones((1, 1, 2, 2), "float32")
DECLARED, PARAMS = writer.weights({"w": X})


def conv(bias="", **attrs):
    return op("conv2d", {"Input": "x", "Filter": "w", "Bias": bias}, {"Output": "y"}, **attrs)


def longs(*numbers):
    return field(2, 11) + field(15, list(numbers))


@pytest.mark.parametrize("engine", ["reference", "native"])
@pytest.mark.parametrize(
    ("ops", "message"),
    [
        ([conv(strides=1)], r"conv2d \(y\): its attributes or operands make no sense"),
        ([conv(strides=[1.5, 1.0])], "strides must be whole numbers"),
        ([conv(strides=longs(1 << 62, 1))], "strides must be whole numbers that fit 32 bits"),
        ([conv("w w", strides=[1, 1])], "expected one bias, got 2"),
        ([op("elu", {"X": "x"}, {"Out": "y"}, alpha=[1, 2])], "has a list where"),
        (
            [op("tile", {"X": "x"}, {"Out": "y"}, repeat_times=longs(1 << 62, 1))],
            "OARLOCK_MAX_TENSOR_BYTES",
        ),
        (
            [
                op("fill_constant", {}, {"Out": "n"}, shape=[1 << 30], dtype=2, value=1.0),
                op("tile", {"X": "x", "RepeatTimes": "n"}, {"Out": "y"}),
            ],
            "32 axes at most",
        ),
    ],
    ids=["type", "fraction", "overflow", "count", "list", "size", "rank"],
)
def test_is_refused_by_name(ops, message, engine):
    model = writer.program({"x": X}, ops, ["y"], DECLARED)
    with pytest.raises(oarlock.OarlockError, match=message):
        oarlock.load(model, PARAMS).compile(engine).run({"x": X})
