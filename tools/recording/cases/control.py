"""Scalar conditions, loops, tensor arrays and in-place ops."""

import paddle

from recording.inputs import ROWS, f32, given
from recording.table import case, op

layers = paddle.fluid.layers if hasattr(paddle, "fluid") else None
ALL = "1.8 2.6 3.3"
X = f32((2, 1, 3), 4)
TURNS = given([3], [0], [1], dtype="int64")
SOME_TURNS = given([3], [1], [4], dtype="int64")
FLAG = given([True], [False], dtype="bool")


def api():
    return layers or paddle


def flow():
    return layers or paddle.static.nn


def arrays():
    return layers or paddle.tensor


def whole(n):
    return layers.fill_constant([1], "int64", n) if layers else paddle.full([1], n, "int64")


def loop(count, body, *state):
    """`body(i, *state)`, `count` times."""
    return flow().while_loop(
        lambda i, *_: i < count, lambda i, *rest: [i + 1, *body(i, *rest)], [whole(0), *state]
    )[1:]


def two_shapes(x, flag):
    return flow().cond(flag, lambda: (api().concat([x, x]), x * 2), lambda: (x, api().tanh(x)))


def switch_case(x, index):
    branches = {0: lambda: x + 1, 3: lambda: x * x}
    return flow().switch_case(index, branches, default=lambda: x * -1)


def first_true(x, n):
    pairs = [(n > whole(2), lambda: x + 1), (n > whole(0), lambda: x * 3)]
    return flow().case(pairs, default=lambda: x * x)


def switch(x, n):
    result = x * 0
    with layers.Switch() as choice:
        with choice.case(n > whole(2)):
            layers.assign(x + 1, result)
        with choice.case(n > whole(0)):
            layers.assign(x * 3, result)
    return result


def guarded_index(x, index):
    return flow().cond(index < whole(2), lambda: api().gather(x, index), lambda: x * 2)


def select(x, y, mask):
    first, second = op("select_output", {"X": x, "Mask": mask}, "Out*2")
    picked = op("select_input", {"X": [first, second], "Mask": mask})
    return picked, op("select_input", {"X": [x, y, x * 2], "Mask": mask * 2})


case("cond", two_shapes, X, FLAG, on=ALL)
case("switch_case", switch_case, X, given([0], [3], [1], dtype="int32"), on=ALL)
case("case", first_true, X, TURNS, on=ALL)
case("switch", switch, X, TURNS, on="1.8")
case("cond_guards", guarded_index, f32((2, 3), 4), given([1], [99], dtype="int64"), on=ALL)
case(
    "select_translated",
    lambda x, y, mask: op("select_input", {"X": [x, y], "Mask": mask}),
    X,
    f32(5, 4),
    given([0], [1], dtype="int32"),
    on="3.3",
    translated=True,
)
case("select", select, X, f32(5, 4), given([0], [1], dtype="int32"), on="1.8 2.6")


def swap(x, y, n):
    return loop(n, lambda _, a, b: (a + b, a * 1), x * 1, y * 1)


def grow(x, n):
    return loop(n, lambda _, rows: [api().concat([rows, api().tanh(x)])], x * 1)


def nested(x, n):
    def outer(i, total):
        def inner(j, part):
            return [flow().cond(j < whole(1), lambda: part + x, lambda: part * 0.5)]

        return loop(i + 1, inner, total * 1)

    return loop(n, outer, x * 2)


def scoped(x, n):
    """The block assigns outer variables: one that it reads first, and one that it does not."""
    i, total, last = whole(0), x * 1, x * 7
    going = layers.less_than(i, n)
    with layers.While(going).block():
        layers.assign(total * 2, last)
        layers.assign(total + x, total)
        layers.less_than(layers.increment(i), n, cond=going)
    return total, last, i


def ragged_state(x, n):
    return loop(n, lambda _, rows: [api().tanh(rows)], x * 1)


case("while_swap", swap, X, X, TURNS, on=ALL)
case("while_grow", grow, X, TURNS, on=ALL)
case("while_nested", nested, X, TURNS, on=ALL)
case("while_scoped", scoped, X, TURNS, on="1.8")
case("while_ragged", ragged_state, f32(ROWS, 2, lod=[[[2, 1]], [[1, 3]]]), TURNS, on="1.8")


def history(x, n):
    array = arrays().array_write(x, whole(0))

    def body(i):
        arrays().array_write(api().tanh(arrays().array_read(array, i)) + x, i + 1, array)
        return []

    i = flow().while_loop(lambda i: i < n, lambda i: [i + 1, *body(i)], [whole(0)])[0]
    arrays().array_write(x * 5, whole(0), array)
    join = (layers or paddle.tensor.manipulation).tensor_array_to_tensor
    joined = [join(array, 1), join(array, 0, use_stack=True), join(array, 1, use_stack=True)]
    if paddle.__version__.startswith("2."):  # It leaves the members' sizes unwritten.
        joined = [tensor for tensor, _ in joined]
    return joined, arrays().array_length(array), arrays().array_read(array, i)


def out_of_order(x, y):
    array = arrays().array_write(x, whole(2))
    length = arrays().array_length(array)
    for index in (0, 1):
        arrays().array_write(y * (index + 2), whole(index), array)
    return length, [arrays().array_read(array, whole(index)) for index in range(3)]


def ragged_members(x, y, index):
    array = layers.array_write(x, whole(0))
    layers.array_write(y, whole(1), array)
    return layers.array_read(array, index)


case("array_history", history, X, TURNS, on=ALL)
case("array_out_of_order", out_of_order, X, f32(2, 4), on=ALL)
case(
    "array_ragged_and_plain",
    ragged_members,
    f32(3, 2),
    f32(ROWS, 2, lod=[[[1, 1], [2, 1]]]),
    given([0], [1], dtype="int64"),
    on="1.8",
)


def python_list(x, n):
    rows = []
    for _ in range(n):
        x = paddle.tanh(x) + 1
        rows.append(x)
    return paddle.stack(rows), paddle.concat(rows, 1), rows[-1], paddle.concat(rows[:2])


def python_pop(x, n):
    rows = []
    for _ in range(n + 2):
        x = x + 1
        rows.append(x)
    first = rows.pop(0)
    last = rows.pop()
    return first, last, paddle.concat(rows)


def python_break(x, n):
    step = paddle.zeros([1], "int64")
    while step < 10:
        step += 1
        if step == 2:
            continue
        fresh = x * 0.5
        x = x + fresh
        if step >= n:
            break
    return x, step, fresh


def python_assert(x, n):
    for _ in range(n):
        assert n > 0
        x = x * 2
    return x


def python_early_return(x, key):
    if key > 0:
        return x * 2
    if key > -5:
        y = paddle.tanh(x)
        return y + x
    return x - 1


def python_total_gains_rank(x, n):
    total = paddle.zeros([1])
    for _ in range(n):
        total = total + x
    return total


def python_set_item(x, n):
    table = paddle.zeros([4, paddle.shape(x)[0], 4])
    for i in range(n):
        x = x * 2
        table[i] = x
    return table


case("python_list", python_list, X, SOME_TURNS, to_static=True)
case("python_pop", python_pop, X, SOME_TURNS, to_static=True)
case("python_break", python_break, X, SOME_TURNS, to_static=True)
case("python_assert", python_assert, X, TURNS, to_static=True)
case("python_early_return", python_early_return, X, given([1.0], [-1.0], [-9.0]), to_static=True)
case("python_total_gains_rank", python_total_gains_rank, X, SOME_TURNS, to_static=True)
case("python_set_item", python_set_item, f32((2, 1), 4), TURNS, to_static=True)


def in_place(x, flag, n):
    """The operand itself changes, and is read afterwards under its old name."""
    y = x * 1
    before = y * 2
    paddle._C_ops.tanh_(paddle._C_ops.add_(y, x))
    chosen = flow().cond(flag, lambda: paddle._C_ops.exp_(y) * 2, lambda: x * 2)
    (count,) = loop(n, lambda _, k: [(paddle._C_ops.add_(y, x), k + 2)[1]], whole(0))
    z = x * 3
    paddle.assign(y + 1, z)
    return before, chosen, count, y * 1, z * 1


case("in_place", in_place, X, FLAG, TURNS, on="3.3")
