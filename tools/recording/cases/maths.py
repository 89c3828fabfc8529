"""Elementwise arithmetic."""

import numpy as np
import paddle

from recording.inputs import ROWS, boolean, c64, f16, f32, f64, given, i8, i32, i64, u8
from recording.table import case, op, raw

FLUID = "1.8 2.6"
X = f32((2, 3), 4)
POSITIVE = f32((2, 3), 4, low=0.1, high=3)
SMALL = f32((2, 3), 4, low=-0.95, high=0.95)
SIGNED = i64((2, 3), 4, low=-20, high=20)
DIVISORS = given([3, -3, 7, -2], dtype="int64")
HALVES = given([-2.5, -1.5, -0.5, -0.3, 0, 0.49999997, 0.5, 1.5, 2.5, 2.7, 8388609])
SPECIAL = given([np.nan, np.inf, -np.inf, 0, -0.0, 1.5, -2])
RAGGED = f32(ROWS, 4, lod=[[[2, 1]], [[1, 3, 1]]])


def each(names, *inputs, **options):
    """One case that gives the same inputs to each of these functions."""

    def build(*variables):
        return [getattr(paddle, name)(*variables) for name in names.split()]

    case(names.replace(" ", "+") + options.pop("suffix", ""), build, *inputs, **options)


each("abs neg exp expm1 erf square sign sgn sin cos atan sinh cosh asinh", X)
each("log log2 log10 log1p sqrt rsqrt reciprocal", POSITIVE)
each("asin acos atanh tan erfinv", SMALL)
each("acosh", f32(5, low=1, high=9))
each("floor ceil round trunc frac", HALVES)
each("exp log sqrt sin cos erf atan floor round", f64(3, low=0.1, high=3), suffix="-f64")
each("abs neg square sign trunc", SIGNED, suffix="-int")
each("exp log log2 log1p expm1", i32(4, low=1), suffix="-int")
each("sqrt rsqrt sin cos tan atan reciprocal floor ceil round", i32(4, low=1), on="3.3")
each("isnan isinf isfinite nan_to_num", SPECIAL)
each("isnan isinf isfinite", SIGNED, suffix="-int")
each("isneginf isposinf isreal signbit", SPECIAL, on="3.3")
each("deg2rad rad2deg clone assign angle conj", X)
each("lgamma digamma", given([0.1, 0.5, 1, 2.5, 7, 30, -0.5, -2.3]))
each("i0 i0e i1 i1e", f32(9, low=-6, high=6))
each("gammaln sinc positive negative", POSITIVE, on="3.3")
each("add subtract multiply divide maximum minimum fmax fmin atan2", X, f32((2, 3), 4))
each("add subtract multiply divide maximum minimum", f32((2, 3), 1, 4), f32(5, 1), suffix="-wide")
each("add subtract multiply divide", f32(), f32((2, 3)), suffix="-0d")
each("add subtract multiply divide floor_divide mod maximum minimum", SIGNED, DIVISORS)
each("mod floor_divide heaviside hypot logaddexp", X, given([0.75, -0.75, 1.25, -1.25]))
each("maximum minimum", given([np.inf, 1, -np.inf]), given([0, -np.inf, 2]), suffix="-inf")
each("fmax fmin", given([np.nan, 1, np.nan, 3]), given([2, np.nan, np.nan, 1]), suffix="-nan")
each("atan2", given([0, 0, 1, -1, 0, -1]), given([0, -1, 0, 0, 1, -1]), suffix="-axes")
each("atan2", i64(5, low=-3), i64(5, low=-3), suffix="-int")
each("copysign", X, f32(4), on="3.3")
each("ldexp", X, i32(4))
each("gcd lcm", i64(6, high=40), i64(6, high=40))
each("bitwise_and bitwise_or bitwise_xor", SIGNED, i64(4, low=-9, high=9))
each("bitwise_and bitwise_or bitwise_xor", boolean(3, 4), boolean(4), suffix="-bool")
each("bitwise_left_shift bitwise_right_shift", SIGNED, i64(4), on="3.3")
each("add subtract multiply divide", c64(3), c64(3), suffix="-complex", onnx=False)
each("real imag conj abs angle as_real", c64((2, 3), 2), suffix="-complex", onnx=False)
case(
    "complex+polar+as_complex",
    lambda r, x: [
        [z.real(), z.imag(), z.abs(), z.angle(), paddle.as_real(z.conj())]
        for z in (paddle.complex(r, x), paddle.polar(r, x), paddle.as_complex(x[:, :2]))
    ],
    POSITIVE,
    X,
)
case("bitwise_not", lambda *xs: [paddle.bitwise_not(x) for x in xs], SIGNED, u8(3), boolean(4))
case(
    "logical_shift",
    lambda x, y: [paddle.bitwise_right_shift(x, y, False), paddle.bitwise_left_shift(x, y, False)],
    i32(6, low=-99, high=99),
    given([0, 1, 3, 31, 32, 40], dtype="int32"),
    on="3.3",
)
case("round_decimals", lambda x: [paddle.round(x * 50, d) for d in (1, -1)], X, on="3.3")
case("logit", lambda x: [paddle.logit(x), paddle.logit(x, 0.2)], f32(9, low=0.01, high=0.99))
case("polygamma", lambda x: [paddle.polygamma(x, n) for n in (1, 2)], POSITIVE)
case("multigammaln", lambda x: paddle.multigammaln(x + 2, 2), POSITIVE)
case("frexp", lambda x: paddle.frexp(x), X)
case("pow", lambda x, y: [x**2, x**0.5, x**-1.5, x**1, x**3, x**y, 2**y], POSITIVE, X)
case("pow_int", lambda x, y: [x**2, paddle.pow(x, 3), x**y], SIGNED, i64(4))
case("operators", lambda x: [x + 1, 2 - x, x * 3, x / 4, 5 / x, -x, x % 0.75], X)
case("operators_int", lambda x: [x + 1, 2 - x, x * 3, x / 4, x // 3, x % 3, x * 0.5, -x], SIGNED)
case("promotion", lambda x, y: [x + y, y * x, x / y], X, f64(4))
case("promotion_0d", lambda x, n: [x + n, n * x, x / (n + 1)], X, i64(), on="3.3")
case("scale", lambda x: [paddle.scale(x, 1.5, 2), paddle.scale(x, -2, 0.3, False), x.scale()], X)
case("scale_tensor", lambda x, s: paddle.scale(x, s, 1.0, False), X, f32(1))
case("scale_int", lambda x: [paddle.scale(x, 2.7, 1.9), paddle.scale(x, -3, 2, False)], SIGNED)
case("scale_large_int", lambda x: [x + 1, x * 3], given([2**40 + 1, -(2**55) - 1], dtype="int64"))
case("clip", lambda x: [paddle.clip(x, -1, 0.5), x.clip(min=0), x.clip(max=0.3)], X)
case("clip_int", lambda x, y: [paddle.clip(x, -3, 5), y.clip(min=2), x.clip(max=4)], SIGNED, i32(4))
case("clip_tensor", lambda x, a, b: x.clip(a, b), X, f32(1, high=0), f32(1, low=0))
case("lerp", lambda x, y, w: [paddle.lerp(x, y, w), paddle.lerp(x, y, 0.3)], X, f32(4), f32(1))
case("add_n", lambda *xs: [paddle.add_n(list(xs)), paddle.add_n([xs[0]])], X, X, X)
case("where", lambda c, x, y: paddle.where(c, x, y), boolean((2, 3), 4), X, X)
case(
    "where_wide", lambda c, x: [paddle.where(c, x, x[0]), paddle.where(c, 1.0, 2.0)], boolean(4), X
)
case("masked_fill", lambda x, m: paddle.masked_fill(x, m, -1e4), X, boolean(4))
case(
    "closeness",
    lambda x, y: [
        paddle.isclose(x, y),
        paddle.isclose(x, y, rtol=0.2, atol=0.0, equal_nan=True),
        paddle.allclose(x[:2], y[:2], atol=0.5),
        paddle.allclose(x, y),
        paddle.equal_all(x, y),
        paddle.equal_all(x[:2], x[:2]),
        paddle.equal_all(x[:2], x[:3]),
    ],
    given([1, 2, np.nan, np.inf, 5, 0]),
    given([1, 2.1, np.nan, np.inf, 7, 1e-9]),
)
TYPES = "bool uint8 int8 int16 int32 int64 float16 float32 float64"
case(
    "cast",
    lambda *xs: [paddle.cast(x, dtype) for x in xs for dtype in TYPES.split()],
    given([0, 0.4, 1.6, 99.9]),
    i64(3),
    boolean(3),
    u8(3, high=120),
    f16(3, low=0),
)
case("cast_negative", lambda x, y: [x.astype("int32"), y.astype("float32")], HALVES, i8(4, low=-9))

ELEMENTWISE = ["add", "sub", "mul", "div", "max", "min"]
for label, left, right, axis in [
    ("middle", f32((2, 1), 3, 4, 5), f32(3, 4), 1),
    ("rows", f32(3, 3), f32(3), 0),
    ("swapped", f32(3), f32(2, 3, 4), 1),
    ("ragged", RAGGED, f32(4), -1),
]:
    case(
        f"axis_{label}",
        lambda x, y, axis=axis: [
            op(f"elementwise_{name}", {"X": x, "Y": y}, axis=axis) for name in ELEMENTWISE
        ],
        left,
        right,
        on=FLUID,
    )
case(
    "integer_division",
    lambda x, y: [op(f"elementwise_{n}", {"X": x, "Y": y}) for n in ("div", "floordiv", "mod")],
    SIGNED,
    DIVISORS,
    on=FLUID,
)
raw("float_mod", "elementwise_mod", {"X": X, "Y": given([0.75, -0.75, 1.25, -1.25])}, on="1.8")
raw("pow_factor", "pow", {"X": POSITIVE, "FactorTensor": f32(1)}, on=FLUID)
raw("clip_attributes", "clip", {"X": RAGGED}, min=-0.5, max=1.0, on=FLUID)
raw("grad_add", "grad_add", {"X": X, "Y": X})
raw("minus", "minus", {"X": X, "Y": X}, on="1.8")
raw("round_fluid", "round", {"X": HALVES}, on="1.8")
case(
    "ragged_unary",
    lambda x: (
        [op(name, {"X": x}) for name in ("exp", "assign", "scale", "square")]
        + [op("cast", {"X": x}, "Out:int64", in_dtype=5, out_dtype=3), op("sum", {"X": [x, x]})]
    ),
    RAGGED,
    on=FLUID,
)
raw("print", "print", {"In": f32(1)}, first_n=0, message="", summarize=1, print_phase="BACKWARD")
raw("memcpy", "memcpy", {"X": X}, dst_place_type=0)
raw("share_data", "share_data", {"X": X})
case("print_pir", lambda x: paddle.static.Print(x, print_phase="backward"), f32(1), on="3.3")
case("assign_output", lambda x: paddle.assign(x * 2, paddle.zeros([2, 4])) + 1, f32(2, 4))
case("detach", lambda x: x.detach() + 1, X)
case(
    "any_special",
    lambda x, y: [
        op(n, {"X": v}, "Out:bool").astype("int32")
        for n in ("isnan", "isinf", "isfinite")
        for v in (x, y)
    ],
    SPECIAL,
    X,
    on="1.8",
)
each("bitwise_invert", SIGNED, on="3.3")
each("div sub mul true_divide", X, POSITIVE, on="3.3")
case(
    "div_rounding",
    lambda x, y: [paddle.div(x, y, rounding_mode=m) for m in ("trunc", "floor")],
    X,
    POSITIVE,
    on="3.3",
)
case("add_alpha+clamp", lambda x: [paddle.add(x, x, alpha=2), paddle.clamp(x, 0, 1)], X, on="3.3")
raw("memcpy_to_host", "memcpy_d2h", {"X": X}, dst_place_type=0)
case(
    "memcpy_pir",
    lambda x: [paddle._C_ops.memcpy(x, 0), paddle._C_ops.memcpy_d2h(x, 0)],
    X,
    on="3.3",
)
case("bool_arithmetic", lambda x, y: [x + y, x * y], boolean(4), boolean(4), on="3.3")


def in_place(x):
    return (x * 2).add_(x).clip_(-3, 3).scale_(2.0).exp_().flatten_()


case("in_place", in_place, X, to_static=True)
each("remainder floor_mod", SIGNED, DIVISORS)
case(
    "view_as_complex+view_as_real",
    lambda x: paddle.view_as_real(paddle.view_as_complex(x)),
    f32(3, 2),
    on="3.3",
)
case(
    "extremes_nan",
    lambda x, y: [paddle.maximum(x, y), paddle.minimum(x, y), x.max(), x.clip(0, 1), x.sign()],
    given([np.nan, 1, 2]),
    given([0, np.nan, 3]),
    on="3.3",
)
