"""Each elementwise function in each dtype, at the edges of its domain."""

import numpy as np
import pytest

from oarlock.core.ops.elementwise import FUNCTIONS
from writers.onnx.graphs import agree, export, normal, run

FLOATS = [0, 1e-6, -1e-6, 0.3, -0.5, 1, -1, 1.5, 2.5, -3, 7, -30, np.inf, -np.inf, np.nan]
INTEGERS = [1, -1, 2, -3, 5, 7, -8, 11]
PARAMETERS = {"leaky_relu": [0.1], "elu": [0.7], "clip": [-1, 2], "hard_sigmoid": [0.2, 0.5]}
DTYPES = ["float32", "float64", "float16", "int64", "int32", "int16", "int8", "uint8", "bool"]
# At infinity, the order in which a runtime takes the steps decides between NaN and a limit.
FINITE_ONLY = {"gelu", "gelu_tanh", "hard_swish", "floor_div", "mod"}


def operands(function, dtype):
    if dtype.kind == "f":
        x = np.array(FLOATS[: -3 if function in FINITE_ONLY else None], dtype)
    else:
        x = np.array([1, 2, 3] if function == "pow" else INTEGERS).astype(dtype)
        x = np.array([False, True]) if dtype.kind == "b" else x
    return [x] if FUNCTIONS[function].arity == 1 else [x[:, None], x]


@pytest.mark.parametrize("opset", [7, 20])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_function(function, opset):
    def build(g, *given):
        return g.apply(function, *given, parameters=PARAMETERS.get(function, ()))

    for dtype in map(np.dtype, DTYPES):
        if dtype.kind in FUNCTIONS[function].kinds:
            tolerance = 4e-3 if dtype == "float16" else 1e-5
            agree(build, *operands(function, dtype), opset=opset, tolerance=tolerance)


@pytest.mark.parametrize("opset", [7, 12])
@pytest.mark.parametrize("function", ["max", "min", "less", "equal", "floor_div", "mod", "fmod"])
def test_large_integers_stay_exact(function, opset):
    x = np.array([2**62 + 1, 2**62, -(2**62) - 1, 2**31, 2**32 + 5, -(2**31) - 1, 3, -7] * 2)
    agree(lambda g, x, y: g.apply(function, x, y), x[:, None], x, opset=opset)


def test_floor_division_does_not_overflow():
    x = np.int32([-(2**31), 2**31 - 1, -(2**31) + 1])
    agree(lambda g, x, y: g.apply("floor_div", x, y), x[:, None], np.int32([3, -3, 7]))


@pytest.mark.parametrize("function", ["expm1", "log1p"])
def test_small_arguments_keep_their_digits(function):
    x = np.float32([1e-10, -3e-8, 2e-5, -1e-3])
    (got,) = run(export(lambda g, x: g.apply(function, x), [x]), [x])
    np.testing.assert_allclose(got, getattr(np, function)(x.astype("float64")), rtol=1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
def test_where(dtype):
    x, y = (np.abs(normal(3, 4, seed=seed) * 3).astype(dtype) for seed in (1, 2))
    agree(lambda g, c, x, y: g.where(c, x, y), normal(4) > 0, x, y, opset=9)


def test_a_detour_through_float32_is_noticed():
    exported = agree(lambda g, x: g.apply("erf", x), normal(5, dtype="float64"))
    assert exported.notices == ("Erf has no float64 kernel, so it computes in float32",)
