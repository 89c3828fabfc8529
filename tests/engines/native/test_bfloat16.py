"""What `precision="bfloat16"` rounds, and what it leaves alone."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import oarlock
from engines.native.agreement import conv, instructions, kernels, native, noise
from oarlock.core.ops.reduction import LayerNorm, Softmax
from oarlock.errors import InputError

SHAPES = Path(__file__).parents[3] / "examples" / "shapes"
IMAGE = {"x": noise(1, 3, 64, 64)}
EMULATIONS = {"amx": "amx-bf16", "avx512-bf16": "avx512-bf16", "arm-bf16": "arm-bf16"}


def rounded(x):
    """To 8 significant bits, with ties to even."""
    fraction, exponent = np.frexp(np.float64(x))
    return np.ldexp(np.rint(fraction * 256), exponent - 8)


@pytest.mark.parametrize("emulated", EMULATIONS)
def test_operands_are_rounded_and_sums_are_not(emulated, as_processor):
    as_processor(emulated)
    x, weight = [noise(21, 300)], noise(300, 50)
    engine = native(lambda g, x: g.matmul(x, g.constant(weight)), x, precision="bfloat16")
    np.testing.assert_allclose(engine.run(x)[0], rounded(x[0]) @ rounded(weight), atol=1e-4, rtol=0)
    assert EMULATIONS[emulated] in instructions(engine, x)


def test_layers_pass_bfloat16_on_with_no_copy_and_in_one_band(as_processor, set_budgets):
    def build(g, x):
        x = g.apply("relu", conv(g, conv(g, x, 3, 32, 3), 32, 48))
        x = conv(g, conv(g, x, 48, 48, 3, groups=48), 48, 32)
        return g.add(conv(g, x, 32, 32), x)

    as_processor("amx", "avx512")
    set_budgets(large_bytes=1024)
    x = [noise(1, 3, 64, 40)]
    steps = kernels(native(build, x, precision="bfloat16"), x)
    assert steps == ["pad > conv > pointwise > depthwise > pointwise > pointwise", "transpose"]


@pytest.mark.parametrize(
    "delicate",
    [
        lambda g, y: y,
        lambda g, y: g.apply("floor", y),
        lambda g, y: g.emit(Softmax(1), y),
        lambda g, y: g.emit(LayerNorm(1, 1e-5), y),
        lambda g, y: g.matmul(y, g.constant(np.eye(32, 4), "f")),  # as a head of coordinates
    ],
    ids=["output", "floor", "softmax", "norm", "narrow matmul"],
)
def test_a_tensor_keeps_every_bit_for_a_reader_that_needs_them(delicate, as_processor):
    def build(g, x):
        y = g.add(g.matmul(x, g.constant(np.eye(32), "f")), 1000.3)  # Only the sum needs 24 bits.
        return delicate(g, y), g.matmul(y, g.constant(noise(32, 32)))

    as_processor("amx")
    x = [np.round(noise(9, 32) * 3)]
    exact, fast = (native(build, x, precision=name).run(x) for name in ("float32", "bfloat16"))
    np.testing.assert_array_equal(fast[0], exact[0])
    assert not np.array_equal(fast[1], exact[1])


def test_float32_is_the_same_on_a_processor_that_has_bfloat16(as_processor):
    results = []
    for emulated in ("none", "amx"):
        as_processor(emulated)
        results.append(oarlock.load(SHAPES).compile().run(IMAGE)[0])
    np.testing.assert_array_equal(*results)


def test_without_the_instructions_it_is_float32_with_one_notice(as_processor):
    as_processor("none")
    model = oarlock.load(SHAPES)
    with pytest.warns(UserWarning, match="float32 is used") as caught:
        (scores,) = model.compile(precision="bfloat16").run(IMAGE)
    assert [each.filename for each in caught] == [__file__]
    np.testing.assert_array_equal(scores, model.run(IMAGE)[0])


def test_a_pickled_predictor_keeps_its_precision(as_processor):
    as_processor("amx")
    model = oarlock.load(SHAPES)
    predictor = model.compile(precision="bfloat16")
    (scores,) = pickle.loads(pickle.dumps(predictor)).run(IMAGE)
    np.testing.assert_array_equal(scores, predictor.run(IMAGE)[0])
    assert 0 < np.abs(scores - model.run(IMAGE)[0]).max() < 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "float16"}, "unknown precision 'float16'"),
        ({"precision": "bfloat16", "engine": "reference"}, "is for the native engine"),
    ],
)
def test_a_precision_that_cannot_be_had_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        oarlock.load(SHAPES).compile(**options)
