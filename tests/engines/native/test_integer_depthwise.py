"""Depthwise layers on bytes give exact sums, in float32 and four taps at a time."""

import numpy as np
import pytest

from engines.native.agreement import agree, native
from engines.native.processors import cross_compile
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.integer import IntegerConv

SIZES = [(2, 9, 23), (1, 7, 9)]


def layer(channels, window, stride=1, dilation=1):
    weight = np.random.default_rng(1).integers(-128, 128, (channels, 1, *window)).astype(np.int8)
    pads = tuple((taps // 2, taps // 2 + 1) for taps in window)
    op = IntegerConv(Conv((stride, stride), pads, (dilation, dilation), channels), (131, 0))
    return lambda g, x: g.emit(op, x, g.constant(weight))


def image(images, channels, height, width):
    return np.random.default_rng(0).integers(0, 256, (images, channels, height, width), np.uint8)


@pytest.mark.usefixtures("guard_pages")
@pytest.mark.parametrize("processor", [("", ""), ("vnni", "avx512")], ids=["host", "emulated"])
@pytest.mark.parametrize(
    ("channels", "window", "stride", "dilation"),
    [
        (32, (3, 3), 1, 1),
        (21, (3, 3), 2, 1),
        (19, (5, 5), 1, 1),
        (16, (2, 4), 3, 1),
        (5, (1, 7), 2, 1),
        (16, (3, 3), 1, 2),
    ],
)
def test_sums_are_exact(processor, channels, window, stride, dilation, as_processor):
    as_processor(*processor)
    samples = [[image(images, channels, *size)] for images, *size in SIZES]
    agree(layer(channels, window, stride, dilation), *samples, threads=2)


@pytest.mark.parametrize("channels", [32, 21])
@pytest.mark.parametrize(("cpu", "in_fours"), [("znver4", True), ("alderlake", False)])
def test_taps_go_in_fours_with_avx512_vnni(cpu, in_fours, channels, monkeypatch):
    assembly, x = cross_compile(monkeypatch, cpu), [image(1, channels, 9, 9)]
    native(layer(channels, (3, 3)), x).run(x)
    assert ("vpdpbusd" in "".join(assembly.values())) == in_fours
