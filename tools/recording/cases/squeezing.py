"""`squeeze` on free axes, which stay where their size is not 1, and the ops that follow it."""

import paddle

from recording.inputs import f32, given, weight
from recording.table import case

# Neither free axis stays, then each one, then both.
SCORES = f32(2, 3, (1, 4, 1, 2), (1, 1, 5, 3))
BATCH = f32((1, 3), 2, 4)


def scores(x):
    y = x.squeeze([2, 3])
    return [y, paddle.nn.functional.sigmoid(y * 2), x.squeeze(-1), paddle.shape(y)]


def ranked_ops(x):
    y = x.squeeze([-1, -2])
    return [
        paddle.nn.functional.softmax(y, 1),
        paddle.nn.functional.softmax(y, -1).sum(0),
        y.argmax(-1),
        y[:, 1],
        y.flatten(1),
        y.unsqueeze(-1).mean(1),
    ]


def several_operands(x, other):
    y, z = x.squeeze([2, 3]), other.squeeze([2, 3])
    return [y * z, paddle.concat([y, z], 1), paddle.stack([y, z, y + z, y - z]), *y.split(3, 1)]


def one_after_another(x):
    return x.squeeze(3).squeeze(-1).exp().sum(-1)


def dense_layer(x, w):
    return paddle.nn.functional.softmax(paddle.matmul(x.squeeze(0), w) + 1)


def in_a_branch(x):
    y = x.squeeze(0)
    return paddle.static.nn.cond(x.sum() > -99, lambda: y.sum(0), lambda: y.max(0))


def row_totals(x):
    rows = x.squeeze()
    return [rows.sum(-1), rows.argmax(-1), paddle.dot(rows, rows)]


case("scores", scores, SCORES)
case("ranked_ops", ranked_ops, SCORES)
case("several_operands", several_operands, SCORES, SCORES)
case("one_after_another", one_after_another, SCORES)
case("dense_layer", dense_layer, BATCH, weight(f32(4, 3)))
case("in_a_branch", in_a_branch, BATCH)
case("beside_fixed_axes", lambda x: x.squeeze([0, 1, 2]).cumsum(0), f32(1, 3, (1, 2), 2))
case("to_a_scalar", lambda x: x.squeeze(0) + 1, f32((1, 3)))
case("every_axis", lambda x, w: x.squeeze() @ w, f32((1, 3), 4, 1), weight(f32(4, 2)))
case("every_axis_to_a_scalar", row_totals, f32((1, 3), 4, 1))
case("axis_tensor", lambda x, a: x.squeeze(a).sum(-1), f32(2, 1, 3), given([1], [2], dtype="int32"))
