"""Convolutions with dilated and large windows."""

import numpy as np
import pytest

from engines.native.agreement import agree, kernels, native, noise
from oarlock.core.ops.conv import Conv


def layer(window, pads, dilation=1, channels=20, filters=27):
    def build(g, x):
        weight = noise(filters, channels, *window) / (channels * window[0] * window[1]) ** 0.5
        op = Conv((1, 1), pads, (dilation, dilation))
        return g.apply(
            "relu", g.emit(op, x, g.constant(weight, "float32"), g.constant(noise(filters)))
        )

    return build


SIZES = [(1, 17, 23), (2, 9, 10), (1, 33, 18), (3, 19, 19), (1, 70, 61)]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("dilation", [2, 3, 8])
def test_dilated_windows(dilation, threads):
    samples = [[noise(images, 20, height, width)] for images, height, width in SIZES]
    build = layer((3, 3), ((dilation, dilation), (dilation + 1, dilation - 1)), dilation)
    assert "winograd" in " ".join(kernels(agree(build, *samples, threads=threads), samples[0]))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("window", "dilation"), [((3, 3), 9), ((3, 3), 24), ((2, 3), 12)])
def test_far_taps_skip_the_padding(window, dilation, threads, set_budgets):
    set_budgets(strip_bytes=4096, large_bytes=8192, min_task_cycles=10)
    samples = [[noise(images, 20, height, width)] for images, height, width in SIZES]
    build = layer(window, ((dilation, dilation + 2), (2 * dilation + 3, 1)), dilation)
    assert "far tap" in " ".join(kernels(agree(build, *samples, threads=threads), samples[-1]))


def test_large_tiles_lose_little():
    x, weight = noise(1, 64, 32, 32), noise(64, 64, 3, 3)
    op = Conv((1, 1), ((1, 1), (1, 1)), (1, 1))
    exact = op.compute(x.astype(np.float64), weight.astype(np.float64))
    (got,) = native(lambda g, x: g.emit(op, x, g.constant(weight)), [x]).run([x])
    # The textbook's points, 0, ±1 and ±2, lose twice as much and fail this.
    assert (got - exact).std() < 1.3e-6 * exact.std()


def test_wide_dilated_layers():
    build = layer((3, 3), ((2, 2), (2, 2)), 2, channels=260, filters=256)
    agree(build, [noise(1, 260, 13, 14)], [noise(2, 260, 5, 3)])


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("window", [(5, 5), (9, 9), (7, 7), (3, 5), (6, 3), (5, 8)])
def test_large_windows(window, threads):
    samples = [[noise(images, 20, height, width)] for images, height, width in SIZES]
    build = layer(window, ((window[0] // 2, 1), (0, window[1] // 2)))
    assert "winograd" in " ".join(kernels(agree(build, *samples, threads=threads), samples[0]))


@pytest.mark.parametrize(("window", "dilation"), [((1, 7), 1), ((4, 4), 1), ((5, 5), 2)])
def test_windows_that_would_not_gain(window, dilation):
    sample = [noise(1, 20, 30, 30)]
    engine = agree(layer(window, ((2, 2), (3, 3)), dilation), sample)
    assert "winograd" not in " ".join(kernels(engine, sample))
