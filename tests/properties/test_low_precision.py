"""Every microkernel gives exactly the right sums, in emulation and on the host's own hardware.

Bfloat16 is given small whole numbers, which it holds exactly. So any error at all is a fault.
"""

import math
import os
import random

import numpy as np
import pytest

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.interpreter import Interpreter
from oarlock.core.ops.conv import Conv, ConvTranspose
from oarlock.core.ops.integer import IntegerConv, IntegerMatMul
from oarlock.core.ops.matmul import MatMul
from oarlock.core.ops.pool import Pool
from oarlock.core.ops.resize import Resize
from oarlock.core.types import TensorType
from oarlock.engines import Options, create_engine
from oarlock.errors import OperandError
from properties.budgets import SMALL_BUDGETS, use_budgets
from properties.guards import HAS_GUARDS, guard_native_engine, guarded_copy

SEEDS = range(*map(int, os.environ.get("PROPERTY_SEEDS", "0:12").split(":")))
CHANNELS = (1, 2, 3, 4, 6, 8, 15, 16, 18, 24, 32, 33, 48, 64, 67, 72, 130)
SIZES = (1, 2, 3, 5, 7, 14, 16, 17, 23, 33, 40)
# Emulations, with the vector shapes of the processors that they stand for. "" is the host.
FOR_INTEGERS = {
    "": [""],
    "amx": ["avx512", "avx2"],
    "vnni": ["avx512", "avx2"],
    "pmaddwd": ["avx512", "avx2", "sse"],
    "arm-dot": ["neon"],
    "none": ["neon"],
}
FOR_BFLOAT16 = {
    "": [""],
    "amx": ["avx512", "avx2"],
    "avx512-bf16": ["avx512"],
    "arm-bf16": ["neon"],
}


class Case(Builder):
    """A graph of one layer, on integers or on whole numbers in float32."""

    def __init__(self, seed, is_integer):
        super().__init__()
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.is_integer = is_integer
        self.dtype = np.dtype(self.pick("int8", "uint8") if is_integer else "float32")
        self.middle = 128 if self.dtype == np.uint8 else 0
        self.zero_point = self.middle + self.pick(0, 0, -128, 37)
        self.shapes = []

    def pick(self, *options):
        return self.random.choice(options)

    def draw(self, shape, dtype):
        if dtype == np.float32:
            return self.numbers.integers(-3, 4, shape).astype(dtype)
        bounds = np.iinfo(dtype)
        if self.pick(True, False, False):  # where a saturating instruction would go wrong
            return self.numbers.choice(np.array([bounds.min, bounds.max], dtype), shape)
        return self.numbers.integers(bounds.min, bounds.max + 1, shape).astype(dtype)

    def input(self, dims):
        """A size given as a letter varies between runs."""
        self.shapes.append(dims)
        free = tuple(None if isinstance(size, str) else size for size in dims)
        self.graph.inputs.append(Value(TensorType(self.dtype, free)))
        return self.graph.inputs[-1]

    def layer(self, op, x, weight_shape):
        if not self.is_integer:
            return self.emit(op, x, self.constant(self.draw(weight_shape, np.float32)))
        weight = self.draw(weight_shape, self.pick(np.int8, np.int8, np.uint8))
        zero_points = self.zero_point, 128 if weight.dtype == np.uint8 else 0
        integer = IntegerMatMul(zero_points) if op == MatMul() else IntegerConv(op, zero_points)
        return self.emit(integer, x, self.constant(weight))

    def sample(self):
        sizes = {"n": self.pick(1, 1, 2), "z": self.pick(2, 3, 9)}
        sizes |= {letter: self.pick(*SIZES) for letter in "yx"}
        return [self.draw([sizes.get(n, n) for n in dims], self.dtype) for dims in self.shapes]


def image(c, channels, axes):
    if c.pick(True, False):
        return c.input(["n", channels, *"zyx"[-axes:]])
    # As a layer before it would leave it, perhaps as a slice of a concat.
    x = c.input(["n", *"zyx"[-axes:], channels + (spare := c.pick(0, 0, 5))])
    return c.move_axis(c.narrow(x, -1, spare), -1, 1)


def convolution(c):
    axes, groups = c.pick(1, 2, 2, 2, 2, 3), c.pick(1, 1, 1, 2, 3)
    depth, filters = c.pick(*CHANNELS), groups * c.pick(*CHANNELS)
    window = (
        [c.pick(1, 3, 3, 2, 5)] * axes
        if c.pick(True, False)
        else [c.pick(1, 2, 3) for _ in range(axes)]
    )
    strides, dilations = (tuple(c.pick(1, 1, 1, 2) for _ in range(axes)) for _ in "ab")
    pads = tuple((c.pick(0, n // 2), c.pick(0, n // 2, 2)) if n > 1 else (0, 0) for n in window)
    op = Conv(strides, pads, dilations, groups)
    return c.layer(op, image(c, depth * groups, axes), (filters, depth, *window))


def plain_3x3(c):
    depth, filters = c.pick(*CHANNELS[7:]), c.pick(*CHANNELS[7:])
    op = Conv((1, 1), ((1, 1), (c.pick(0, 1), 1)), (1, 1))
    return c.layer(op, image(c, depth, 2), (filters, depth, 3, 3))


def depthwise(c):
    channels, side, stride = c.pick(*CHANNELS), c.pick(2, 3, 3, 5), c.pick(1, 2)
    op = Conv((stride, stride), ((side // 2,) * 2,) * 2, (c.pick(1, 1, 2),) * 2, channels)
    return c.layer(op, image(c, channels, 2), (channels, 1, side, side))


def transposed_convolution(c):
    groups, depth, filters = c.pick(1, 1, 2), c.pick(*CHANNELS), c.pick(*CHANNELS[:12])
    side, pad = c.pick((2, 0), (2, 0), (3, 1), (4, 1))
    op = ConvTranspose((2, 2), ((pad, pad),) * 2, (1, 1), (0, 0), groups)
    return c.layer(op, image(c, depth * groups, 2), (depth * groups, filters, side, side))


def dense(c):
    depth = c.pick(*CHANNELS, 312)
    return c.layer(MatMul(), c.input([*c.pick("x", "nx", "yx"), depth]), (depth, c.pick(*CHANNELS)))


def attention(c):
    depth = c.pick("x", c.pick(*CHANNELS))
    left, columns = c.input(["n", 3, "y", depth]), c.pick("x", c.pick(*CHANNELS))
    if c.pick(True, False):
        right = c.transpose(c.input(["n", columns, 3, depth]), [0, 2, 3, 1])
    else:
        right = c.input([c.pick("n", 1), 3, depth, columns])
    return c.emit(IntegerMatMul((c.middle, c.middle)) if c.is_integer else MatMul(), left, right)


def network(c):
    """Layers in a row, so that tensors are stored as bfloat16, chained and made in bands."""

    def layer(x, filters, side=1, stride=1, groups=1):
        op = Conv((stride, stride), ((side // 2,) * 2,) * 2, (1, 1), groups)
        y = c.layer(op, x, (filters, x.shape[1] // groups, side, side))
        return c.apply("clip", y, parameters=(-4, 4))

    width = c.pick(16, 18, 32, 40)
    x = layer(c.input(["n", 16, "y", "x"]), width)
    steps = [
        lambda x: layer(x, width, 3, 2),
        lambda x: layer(layer(x, x.shape[1], 3, groups=x.shape[1]), width),
        lambda x: c.add(layer(x, x.shape[1]), x),
        lambda x: c.concat([layer(x, 17), x], 1),
        lambda x: c.emit(Pool("max", (3, 3), (2, 2), ((1, 1), (1, 1))), x),
        lambda x: c.emit(Resize("nearest", "asymmetric"), x, c.constant([2, 1], "f")),
        lambda x: c.transpose(x, [0, 1, 3, 2]),
        lambda x: c.narrow(x, 1, 0, 16),
    ]
    for _ in range(c.pick(2, 3, 4)):
        x = c.pick(*steps)(x)
    return layer(x, 24)


@pytest.fixture
def check(monkeypatch):
    def check(build, seed, emulated, shapes, is_integer):
        c = Case(seed * 1000 + sum(map(ord, emulated)), is_integer)
        monkeypatch.setenv("OARLOCK_TWINS", emulated)
        monkeypatch.setenv("OARLOCK_VECTORS", c.pick(*shapes))
        budgets = {name: n for name, n in SMALL_BUDGETS.items() if c.pick(True, False)}
        if not is_integer:
            budgets["winograd_channels"] = math.inf  # On floats it is not exact.
        use_budgets(monkeypatch, **budgets)
        at_end = c.pick(True, True, False)
        if HAS_GUARDS:
            guard_native_engine(monkeypatch, at_end, separate=c.pick(True, False))
        c.graph.outputs = [build(c)]
        print(c.graph, budgets, os.environ["OARLOCK_VECTORS"], flush=True)
        options = Options(c.pick(1, 2, 3), None, "float32" if is_integer else "bfloat16")
        engine, reference, checked = (
            create_engine("native", c.graph, options),
            Interpreter(c.graph),
            0,
        )
        for _ in range(200):
            inputs = c.sample()
            try:
                (wanted,) = reference.run(inputs)
            except OperandError:  # smaller than the window
                continue
            print([x.shape for x in inputs], flush=True)
            given = [guarded_copy(x, at_end) if HAS_GUARDS else x for x in inputs]
            np.testing.assert_array_equal(engine.run(given)[0], wanted, strict=True)
            if (checked := checked + 1) == 3:
                break
        assert checked
        assert not [each for each in engine.plannings() if "cannot be traced" in each.reason]
        return engine, given

    return check


def cases(layers, processors):
    """Each seed takes one layer on each processor, in turn."""
    for seed in SEEDS:
        for emulated, shapes in processors.items():
            layer = layers[seed % len(layers)]
            yield pytest.param(
                layer, seed, emulated, shapes, id=f"{layer.__name__}-{seed}-{emulated or 'host'}"
            )


LAYERS = [convolution, dense, plain_3x3, attention, transposed_convolution]


@pytest.mark.parametrize(
    ("layer", "seed", "emulated", "shapes"), [*cases([*LAYERS, depthwise], FOR_INTEGERS)]
)
def test_every_instruction_set_gives_the_same_integers(check, layer, seed, emulated, shapes):
    engine, inputs = check(layer, seed, emulated, shapes, is_integer=True)
    if seed < 6:
        assert not [step for step in engine.profile(inputs) if step.kernel.startswith("NumPy")]


@pytest.mark.filterwarnings("ignore:this processor has no fast bfloat16")
@pytest.mark.parametrize(
    ("layer", "seed", "emulated", "shapes"), [*cases([*LAYERS, network, network], FOR_BFLOAT16)]
)
def test_bfloat16_is_exact_on_small_whole_numbers(check, layer, seed, emulated, shapes):
    check(layer, seed, emulated, shapes, is_integer=False)
