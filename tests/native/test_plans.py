"""Chains, bands and replayed traces change how a run is laid out, and never its result."""

import operator
import random

import numpy as np
import pytest

from native.agreement import agree, conv, kernels, native, noise
from oarlock.core.ops.conv import ConvTranspose
from oarlock.core.ops.pool import Pool
from oarlock.core.ops.resize import Resize
from oarlock.engines.native.codegen.target import current_target
from oarlock.engines.native.plan import steps
from oarlock.engines.native.plan.replay import Replay
from oarlock.engines.native.plan.sizes import Trace, larger, smaller
from oarlock.engines.native.planners import matmul
from oarlock.errors import LimitError, OperandError

LAYERS = {
    "depthwise": lambda g, x: conv(g, x, 16, 16, 3, groups=16),
    "wide depthwise": lambda g, x: conv(g, x, 16, 16, 5, 2, groups=16),
    "pointwise": lambda g, x: g.apply("hard_swish", conv(g, x, 16, 16)),
    "skipping": lambda g, x: conv(g, x, 16, 16, 1, 2),
    "strided": lambda g, x: conv(g, x, 16, 16, 3, 2),
    "winograd": lambda g, x: g.apply("relu", conv(g, x, 16, 16, 3)),
    "max pool": lambda g, x: g.emit(Pool("max", (3, 3), (2, 2), ((1, 1), (1, 1)), True), x),
    "average": lambda g, x: g.emit(Pool("avg", (2, 2), (1, 1), None), x),
    "enlarge": lambda g, x: g.emit(Resize("nearest", "asymmetric"), x, g.constant([2, 2], "f")),
    "transposed": lambda g, x: g.emit(
        ConvTranspose((2, 2), ((0, 0), (0, 0)), (1, 1), (0, 0)),
        x,
        g.constant(noise(16, 16, 2, 2) / 4),
    ),
}


def stack(*names):
    def build(g, x):
        x = conv(g, x, 3, 16, 3)
        for name in names:
            x = LAYERS[name](g, x)
        return x

    return build


@pytest.fixture
def small_bands(monkeypatch):
    monkeypatch.setattr(steps, "_LARGE_BYTES", 1024)
    monkeypatch.setattr(steps, "_BAND_STRIP_BYTES", 1)


@pytest.mark.parametrize("seed", range(24))
def test_random_bands_agree(seed, small_bands, guard_pages):
    draw = random.Random(seed)
    build = stack(*draw.choices(list(LAYERS), k=draw.randint(1, 4)))
    shapes = [
        (draw.choice([1, 1, 2]), 3, draw.randint(40, 130), draw.randint(9, 50)) for _ in "abcd"
    ]
    agree(build, *([noise(*shape)] for shape in shapes), threads=draw.randint(1, 3))


def test_layers_with_windows_share_a_step(small_bands):
    x = [noise(1, 3, 128, 40)]
    engine = agree(stack("depthwise", "pointwise", "winograd"), x)
    assert kernels(engine, x)[0] == (
        "pad > conv > depthwise > pointwise > winograd in > winograd > winograd out"
    )


def test_threads_do_not_change_a_bit(small_bands):
    build, x = stack("wide depthwise", "pointwise", "winograd"), [noise(1, 3, 200, 64)]
    one, three = (native(build, x, threads).run(x)[0] for threads in (1, 3))
    np.testing.assert_array_equal(one, three)


def pyramid(g, x):
    fine = conv(g, x, 3, 16, 3, 2)
    coarse = LAYERS["winograd"](g, LAYERS["strided"](g, fine))
    joined = g.concat([g.add(LAYERS["enlarge"](g, coarse), fine), fine], 1)
    # The new shape is worked out from the old one, as exported models do it.
    return g.reshape(joined, [g.dim(x, 0), 32, g.mul(g.dim(joined, 2), g.dim(joined, 3))])


def test_most_new_sizes_replay_a_trace(plannings):
    sizes = [(height, width) for height in range(40, 60, 4) for width in range(40, 64, 4)]
    agree(pyramid, *([noise(1, 3, *size)] for size in sizes), threads=2)
    assert len(plannings) <= len(sizes) // 5


def test_a_replay_still_refuses_what_does_not_fit(monkeypatch):
    engine = agree(pyramid, *([noise(1, 3, size, size)] for size in (40, 44, 48)))
    with pytest.raises(OperandError, match="do not broadcast"):
        engine.run([noise(1, 3, 42, 44)])
    with pytest.raises(OperandError, match="expected 3 input channels"):
        engine.run([noise(1, 4, 44, 44)])
    monkeypatch.setenv("OARLOCK_MAX_MEMORY_BYTES", "1000")
    with pytest.raises(LimitError, match="OARLOCK_MAX_MEMORY_BYTES"):
        engine.run([noise(1, 3, 52, 44)])


ARITHMETIC = [operator.add, operator.sub, operator.mul, larger, smaller]
ARITHMETIC += [lambda a, b: a // (b % 5 + 1), lambda a, b: a if a < b else -b]


@pytest.mark.parametrize("seed", range(20))
def test_a_replay_gives_the_same_numbers_or_none(seed):
    def calculate(numbers):
        draw, numbers = random.Random(seed), list(numbers)
        for _ in range(8):
            other = draw.choice([*numbers, 7])
            numbers.append(draw.choice(ARITHMETIC)(numbers[-1], other))
        return numbers[-1]

    trace = Trace([5, 11])
    result = calculate(trace.inputs)
    replay = Replay(trace, current_target())
    assert replay([5, 11]) is not None
    for inputs in np.random.default_rng(seed).integers(-9, 30, (40, 2)).tolist():
        if (registers := replay(inputs)) is not None:
            assert registers[result.register] == calculate(inputs)


def test_a_size_that_is_used_as_an_index_is_pinned():
    trace = Trace([3, 4])
    assert len(range(trace.inputs[0])) == 3
    replay = Replay(trace, current_target())
    assert replay([3, 9]) is not None
    assert replay([2, 4]) is None


def test_a_replay_that_would_overflow_fails():
    trace = Trace([3])
    assert (trace.inputs[0] * trace.inputs[0]).value == 9
    assert Replay(trace, current_target())([2**40]) is None


def test_a_shared_weight_is_packed_once(monkeypatch):
    packed, pack = [], matmul.pack
    monkeypatch.setattr(matmul, "pack", lambda *given: packed.append(1) or pack(*given))

    def build(g, x):
        shared, other = (g.constant(noise(9, 9, seed=seed)) for seed in (1, 2))
        for weight in (shared, shared, other, shared):
            x = g.apply("tanh", g.matmul(x, weight))
        return x

    agree(build, [noise(5, 9)])
    assert len(packed) == 2
