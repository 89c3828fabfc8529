"""Comparisons, logical ops, ranges, counters and concat."""

import numpy as np
import paddle

from recording.inputs import ROWS, boolean, f32, f64, given, i32, i64
from recording.table import case, op

layers = paddle.fluid.layers if hasattr(paddle, "fluid") else None
ALL = "1.8 2.6 3.3"
COMPARISONS = ["equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal"]


def api():
    return layers or paddle


def fetchable(*results):
    """Paddle 1 cannot fetch a bool."""
    return [layers.cast(x, "int32") if layers else x for x in results]


def compare(x, y):
    return fetchable(*(getattr(api(), name)(x, y) for name in COMPARISONS))


def compare_on_axis(x, y):
    slots = {"X": x, "Y": y}
    return fetchable(*(op(n, slots, "Out:bool", axis=1, force_cpu=True) for n in COMPARISONS))


def connect(x, y):
    pairs = [getattr(api(), f"logical_{name}")(x, y) for name in ("and", "or", "xor")]
    return fetchable(*pairs, api().logical_not(x))


case("integers", compare, i64((2, 1), 3, 4), i64(3, 4), on=ALL)
case("both_broadcast", compare, i32(3, 1, 2), i32(4, 1))
case("no_axes", compare, i64(), i64((3, 1)))
case("bools", compare, boolean(8), boolean(8))
for dtype in ("float32", "float64"):
    case(
        f"special_{dtype}",
        compare,
        given([np.nan, np.inf, -np.inf, 0.0, 1e-9, 2e-8, 1, np.inf], dtype=dtype),
        given([np.nan, np.inf, -np.inf, -0.0, 0, 0, np.nan, 3], dtype=dtype),
        on=ALL,
    )
    case(
        f"tiny_{dtype}",
        compare,
        given([1e-7, 9e-9, 1.1e-15, 9e-16, -1e-30], dtype=dtype),
        given([0], dtype=dtype),
    )
case("axis", compare_on_axis, i64(3, 3, 3), i64(3), on="1.8 2.6")
case("logical", connect, boolean(2, 8), boolean(2, 8), on=ALL)
case("logical_numbers", connect, given([0, 0.5, 0, -2, np.nan]), given([[0], [3]]))
case("is_empty", lambda x: fetchable(api().is_empty(x)), f32((2, 0, 1), 3), on=ALL)


def count(*bounds):
    return layers.range(*bounds, bounds[0].dtype) if layers else paddle.arange(*bounds)


for dtype, bounds in {
    "int32": [(0, 7, 2), (9, -3, -4)],
    "int64": [(2**40, 2**40 + 5, 1), (-1, -2, -9)],
    "float32": [(0, 1, 0.1), (2.5, -1, -0.75), (0, 0.3, 0.1)],
    "float64": [(0, 1, 0.1), (1, 2, 5)],
}.items():
    columns = (given(*([n] for n in column), dtype=dtype) for column in zip(*bounds))
    case(f"range_{dtype}", count, *columns, on=ALL)
case("range_empty", lambda end: paddle.arange(2, end), given([2], dtype="int64"))
case("range_of_size", lambda x: paddle.arange(paddle.shape(x)[0], dtype="float32"), f32((3, 5)))
case("range_away", lambda end: paddle.arange(5, end), given([2], [7], dtype="int64"), on="3.3")
case(
    "range_cast",
    lambda start, end: paddle.arange(start, end, 2, "int32"),
    given([0.9]),
    given([7.9], dtype="float64"),
)
case(
    "increment",
    lambda x, n: [api().increment(x * 1, 0.5), api().increment(n + n, -2)],
    f32(1),
    i64(1),
    on=ALL,
)
case("increment_op", lambda x: paddle._C_ops.increment(x, 2.5), f32(1), on="3.3")


def join(*parts):
    return [api().concat(list(parts), axis) for axis in (0, -1, 1)]


case("concat", join, f64(2, 3, 2), f64(2, 3, 2), f64(2, 3, 2), on=ALL)
case("concat_one", join, i64(2, 3), on=ALL)
case("concat_empty", lambda x, y: paddle.concat([x, y, x]), i32((0, 2, 0), 3), i32((1, 0, 0), 3))
case(
    "concat_axis_fed",
    lambda x, y, axis: api().concat([x, y], axis),
    f32((2, 2, 1), (3, 1, 2)),
    f32((1, 2, 1), (3, 4, 2)),
    given([0], [1], [-2], dtype="int32"),
    on=ALL,
)
case(
    "concat_ragged",
    lambda x, y: [api().concat([x, y, x], 0), api().concat([x, x], 1)],
    f32(ROWS, 2, lod=[[[2, 1], [1, 2, 1]]]),
    f32(ROWS, 2, lod=[[[1, 1], [3, 1]]]),
    on="1.8 2.6",
)
