"""CRF, CTC and beam search."""

from functools import partial

import paddle

from recording.inputs import ROWS, f32, given, i32, i64, weight
from recording.table import case, raw

layers = paddle.fluid.layers if hasattr(paddle, "fluid") else None
legacy = partial(raw, on="1.8 2.6")
LENGTHS = [[[2, 5, 1, 5]], [[3, 0, 4]]]
SIZES = given([2, 5, 1], [4, 3], dtype="int64")
PATH = "ViterbiPath:int64"

CRF = {"Emission": f32(ROWS, 4, lod=LENGTHS), "Transition": weight(f32(6, 4))}
PADDED_CRF = {**CRF, "Emission": f32((3, 2), 5, 4), "Length": SIZES}
legacy("crf", "crf_decoding", CRF, PATH)
legacy("crf_label", "crf_decoding", {**CRF, "Label": i64(ROWS, 1, high=4, lod=LENGTHS)}, PATH)
legacy("crf_padded", "crf_decoding", PADDED_CRF, PATH)
legacy("crf_padded_label", "crf_decoding", {**PADDED_CRF, "Label": i64((3, 2), 5, high=4)}, PATH)
legacy(
    "crf_ties",
    "crf_decoding",
    {"Emission": given([[1, 1, 0]] * 3, lod=[[[3]]]), "Transition": given([[0, 0, 0]] * 5)},
    PATH,
)
case(
    "viterbi",
    lambda *inputs: [paddle.text.viterbi_decode(*inputs, marks) for marks in (True, False)],
    f32((3, 2), 5, 4),
    f32(4, 4),
    SIZES,
)

TOKENS = i32(ROWS, 1, high=3, lod=[[[6, 5, 1, 7]], [[3, 9]]])
legacy("ctc", "ctc_align", {"Input": TOKENS}, "Output", blank=1)
legacy("ctc_keeps_repeats", "ctc_align", {"Input": TOKENS}, "Output", merge_repeated=False)
legacy("ctc_all_blank", "ctc_align", {"Input": i64(ROWS, 1, high=1, lod=[[[2, 1]]])}, "Output")
legacy(
    "ctc_padded",
    "ctc_align",
    {
        "Input": i64((3, 2), 5, high=3),
        "InputLength": given([[2], [5], [0]], [[4], [3]], dtype="int64"),
    },
    "Output OutputLength",
    padding_value=7,
)
case(
    "gather_tree",
    lambda ids, parents: (layers or paddle.nn.functional).gather_tree(ids, parents),
    i64((4, 1), 2, 3, high=50),
    i64((4, 1), 2, 3, high=3),
    on="1.8 2.6 3.3",
)

PREFIXES = [[[2, 2, 1], [1] * 5], [[1, 0, 4], [1] * 5]]
STEP = {
    "pre_ids": given(
        [[3], [0], [0], [0], [2]], [[0], [1], [0], [4], [2]], dtype="int64", lod=PREFIXES
    ),
    "pre_scores": f32(ROWS, 1, lod=PREFIXES),
    "scores": f32(ROWS, 3, low=0.05, high=1, lod=PREFIXES),
}
CHOSEN = "selected_ids:int64 selected_scores:float32 parent_idx:int32"
BEAM = {"level": 0, "beam_size": 2, "end_id": 0}
legacy("beam_step", "beam_search", {**STEP, "ids": i64(ROWS, 3, lod=PREFIXES)}, CHOSEN, **BEAM)
legacy("beam_step_no_ids", "beam_search", STEP, CHOSEN, is_accumulated=False, **BEAM)
TIES = {"pre_scores": given([[0]] * 5), "scores": given([[1, 0.5]] * 5, lod=PREFIXES)}
legacy("beam_step_ties", "beam_search", {**STEP, **TIES}, CHOSEN, **{**BEAM, "beam_size": 3})


def translate(first_ids, first_scores, context, limit):
    """The decoder of Paddle's machine translation tutorial."""
    turn = layers.zeros([1], "int64")
    states, ids, scores = (layers.array_write(x, turn) for x in (context, first_ids, first_scores))
    going = layers.less_than(turn, limit)
    with layers.While(going).block():
        state, pre_ids, pre_scores = (layers.array_read(x, turn) for x in (states, ids, scores))
        spread = layers.sequence_expand(state, pre_scores)
        state = layers.fc([spread, layers.embedding(pre_ids, [5, 4]) * 3], 4, act="tanh")
        chances = layers.fc(layers.lod_reset(state, pre_scores) * 2, 5, act="softmax")
        best, best_ids = layers.topk(chances, 3)
        totals = layers.elementwise_add(layers.log(best), layers.reshape(pre_scores, [-1]), axis=0)
        chosen = layers.beam_search(pre_ids, pre_scores, best_ids, totals, 3, end_id=1)
        layers.increment(turn)
        for array, x in zip((states, ids, scores), (state, *chosen)):
            layers.array_write(x, turn, array)
        has_more = layers.logical_not(layers.is_empty(chosen[0]))
        layers.logical_and(layers.less_than(turn, limit), has_more, out=going)
    return layers.beam_search_decode(ids, scores, 3, end_id=1), turn


SOURCES = [[[1] * count] * 2 for count in (4, 1, 6)]
case(
    "beam_translate",
    translate,
    i64(ROWS, 1, low=2, lod=SOURCES),
    f32(ROWS, 1, low=-0.1, high=0, lod=SOURCES),
    f32((4, 1, 6), 4),
    given([5], [2], [12], dtype="int64"),
    on="1.8",
)


def tags_in_pir(emission, transition, sizes, tokens):
    ops = paddle._C_ops
    path = ops.crf_decoding(emission, transition, None, sizes)
    return path, ops.ctc_align(tokens, sizes.unsqueeze(1), 0, True, 9)


def step_in_pir(pre_ids, pre_scores, scores):
    return paddle._C_ops.beam_search(pre_ids, pre_scores, None, scores, 0, 2, 0, True)


case("tags_in_pir", tags_in_pir, *PADDED_CRF.values(), i64((3, 2), 5, high=3), on="3.3")
case("step_in_pir", step_in_pir, *STEP.values(), on="3.3")
