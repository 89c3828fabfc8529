"""Row-wise IfElse, StaticRNN and DynamicRNN, whose builders only Paddle 1 has."""

from functools import partial

import paddle

from recording.inputs import ROWS, f32, given
from recording.table import case, op

layers = paddle.fluid.layers if hasattr(paddle, "fluid") else None
fluid_case = partial(case, on="1.8")
LENGTHS = [[[2, 3, 1, 3]], [[1, 1, 4, 2]], [[3, 2, 2, 1]]]
NESTED = [[[2, 1, 3, 1], [1, 2, 3, 1, 1, 2, 2]], [[1, 1, 1, 2], [2, 1, 3, 2, 1]]]


def masks(*rows):
    return given(*([[bool(int(bit))] for bit in row] for row in rows), dtype="bool", dims=[-1, 1])


MASK = masks("1001", "1111", "0000")


def if_else(mask, inputs, on_true, on_false):
    choice = layers.IfElse(mask)
    for block, function in ((choice.true_block, on_true), (choice.false_block, on_false)):
        with block():
            parts = [choice.input(x) for x in inputs]
            for part, x in zip(parts, inputs):
                part.desc.set_lod_level(x.lod_level)  # IfElse forgets to declare it.
            choice.output(*function(*parts))
    return choice()


def centred(x):
    return x - layers.reduce_mean(x, 0, keep_dim=True)


def several(x, y, mask):
    return if_else(
        mask,
        [x, y],
        lambda a, b: (centred(a), layers.fc(b, 2)),
        lambda a, b: (a * a, layers.fc([a, b], 2)),
    )


def nested(x, outer, inner):
    def deeper(rows, bits):
        bits = layers.cast(bits, "bool")
        return if_else(bits, [rows], lambda a: [centred(a)], lambda a: [centred(a * a) + 5])

    return if_else(outer, [x, inner], deeper, lambda rows, _: [centred(rows) - 5])


def ragged(x, mask):
    return if_else(
        mask,
        [x],
        lambda a: (centred(a), layers.sequence_pool(a, "sum")),
        lambda a: (layers.sequence_concat([a, a]), layers.sequence_pool(a, "max")),
    )


def two_levels(x, mask):
    return if_else(
        mask,
        [x],
        lambda a: (centred(a), layers.sequence_pool(a, "sum")),
        lambda a: (a * 2, layers.sequence_pool(a, "last")),
    )


def after_analysis(x, mask):
    """Paddle's predictor saves its optimised programs with other names for two of the ops."""
    outputs = if_else(mask, [x], lambda a: [centred(a)], lambda a: [a * a])
    for operation in paddle.fluid.default_main_program().global_block().ops:
        if operation.type in ("conditional_block", "merge_lod_tensor"):
            operation.desc.set_type(operation.type + "_infer")
    return outputs


def inner_level(x, mask):
    sides = op("split_lod_tensor", {"X": x, "Mask": mask}, "OutTrue OutFalse", level=1)
    slots = {"X": x, "Mask": mask, "InTrue": sides[0] * 2, "InFalse": sides[1]}
    return sides, op("merge_lod_tensor", slots, level=1)


fluid_case("if_else_several", several, f32((4, 4), 3), f32((4, 4), 5), MASK)
fluid_case(
    "if_else_nested",
    nested,
    f32((6, 6), 2),
    masks("110101", "111111", "000000", "011100", "100011"),
    given(
        *([[int(b)] for b in row] for row in ("100011", "111111", "101010", "000001", "111000")),
        dims=[-1, 1],
    ),
)
fluid_case("if_else_after_analysis", after_analysis, f32((4, 4), 3), MASK)
fluid_case("if_else_ragged", ragged, f32(ROWS, 2, lod=LENGTHS), MASK)
fluid_case("if_else_two_levels", two_levels, f32(ROWS, 2, lod=NESTED), MASK)
fluid_case("split_inner_level", inner_level, f32(ROWS, 2, lod=NESTED), masks("1001101", "01100"))


def static_rnn(x, y, first, reverse=False):
    rnn = layers.StaticRNN()
    with rnn.step():
        a, b, state = rnn.step_input(x), rnn.step_input(y), rnn.memory(init=first)
        following = layers.fc([a, state], 3, act="tanh")
        rnn.update_memory(state, following)
        rnn.output(following, b * 2)
    outputs = rnn()
    paddle.fluid.default_main_program().global_block().ops[-1]._set_attr("reverse", reverse)
    return outputs


STEPS = f32(4, (2, 1), 5), f32(4, (2, 1), 1), f32((2, 1), 3)
fluid_case("static_rnn", static_rnn, *STEPS)
fluid_case("static_rnn_reverse", partial(static_rnn, reverse=True), *STEPS)


def dynamic_rnn(x, first, context):
    rnn = layers.DynamicRNN()
    with rnn.block():
        word, state = rnn.step_input(x), rnn.memory(init=first, need_reorder=True)
        count = rnn.memory(shape=[1], value=0.5)
        summary = layers.sequence_pool(rnn.static_input(context), "average")
        following = layers.fc([word, state, summary], 3, act="tanh")
        rnn.update_memory(state, following)
        rnn.update_memory(count, count + 1)
        rnn.output(following, count * 1)
    return rnn()


def paragraphs(x):
    """Each step takes one sentence of each paragraph."""
    rnn = layers.DynamicRNN()
    with rnn.block():
        sentence = rnn.step_input(x)
        rnn.output(layers.tanh(sentence), layers.sequence_pool(sentence, "sum"))
    return rnn()


def inner_rank_table(x):
    flow = layers.control_flow
    table = flow.lod_rank_table(x, level=1)
    steps = flow.lod_tensor_to_array(x, table)
    first = layers.array_read(steps, layers.fill_constant([1], "int64", 0))
    return first, flow.max_sequence_len(table), flow.array_to_lod_tensor(steps, table)


fluid_case(
    "dynamic_rnn",
    dynamic_rnn,
    f32(ROWS, 2, lod=LENGTHS),
    f32((4, 4), 3),
    f32(ROWS, 2, lod=LENGTHS[::-1]),
)
fluid_case("dynamic_rnn_two_levels", paragraphs, f32(ROWS, 2, lod=NESTED))
fluid_case("inner_rank_table", inner_rank_table, f32(ROWS, 2, lod=NESTED))
