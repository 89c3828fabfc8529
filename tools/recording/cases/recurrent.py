"""GRU, LSTM and plain recurrent layers, in their ragged, fused, padded and one-step forms."""

import paddle

from recording.inputs import ROWS, f32, f64, given, weight
from recording.table import case, op, raw

LEGACY = "1.8 2.6"
D = 3
LENGTHS = [[[2, 4, 1]], [[3, 1, 3]]]
STATE = f32((3, 3), D)
GRU_OUTPUTS = "Hidden -BatchGate -BatchResetHiddenPrev -BatchHidden"
LSTM_OUTPUTS = "Hidden Cell -BatchGate -BatchCellPreAct"
FUSED_GRU_OUTPUTS = "Hidden -XX -ReorderedH0 -BatchedInput -BatchedOut"
FUSED_LSTM_OUTPUTS = (
    "Hidden Cell -XX -BatchedInput -BatchedHidden -BatchedCell -ReorderedH0 -ReorderedC0 "
    "-CheckedCell"
)


def small(*dims, draw=f32):
    return weight(draw(*dims, low=-0.7, high=0.7))


def rows(width, draw=f32):
    return draw(ROWS, width, lod=LENGTHS)


def gru(name, slots, **attrs):
    # Paddle 2.6 drops the scratch outputs when it saves, and then cannot run the file.
    raw(name, "gru", slots, GRU_OUTPUTS, "1.8", **attrs)


GRU = {"Input": rows(3 * D), "Weight": small(D, 3 * D)}
FULL_GRU = {**GRU, "Bias": small(1, 3 * D), "H0": STATE}
gru("gru_bare", GRU)
gru("gru_empty_slots", {**GRU, "H0": [], "Bias": []})
gru("gru_reverse", FULL_GRU, is_reverse=True)
gru("gru_origin", FULL_GRU, origin_mode=True, activation="relu")
gru("gru_odd_gates", FULL_GRU, gate_activation="tanh", activation="identity")
gru(
    "gru_float64",
    {"Input": rows(3 * D, f64), "Weight": small(D, 3 * D, draw=f64)},
    is_reverse=True,
)
gru(
    "gru_empty_sequence",
    {**GRU, "Input": f32(ROWS, 3 * D, lod=[[[2, 0, 3]]])},
)


def gru_with_empty_name(x, weights):
    hidden = op("gru", {"Input": x, "Weight": weights}, GRU_OUTPUTS)
    hidden.block.ops[-1].desc.set_input("H0", ["@EMPTY@"])
    return hidden


case("gru_empty_name", gru_with_empty_name, *GRU.values(), on="1.8")

LSTM = {"Input": rows(4 * D), "Weight": small(D, 4 * D), "Bias": small(1, 7 * D)}
STATES = {"H0": STATE, "C0": STATE}
raw("lstm_peepholes", "lstm", LSTM, LSTM_OUTPUTS, LEGACY)
raw("lstm_reverse", "lstm", {**LSTM, **STATES}, LSTM_OUTPUTS, LEGACY, is_reverse=True)
raw(
    "lstm_odd_gates",
    "lstm",
    {**LSTM, **STATES, "Bias": small(1, 4 * D)},
    LSTM_OUTPUTS,
    LEGACY,
    use_peepholes=False,
    gate_activation="tanh",
    cell_activation="sigmoid",
    candidate_activation="relu",
)
raw("lstm_identity", "lstm", LSTM, LSTM_OUTPUTS, cell_activation="identity")

FUSED_GRU = {"X": rows(5), "WeightX": small(5, 3 * D), "WeightH": small(D, 3 * D)}
raw("fusion_gru_bare", "fusion_gru", FUSED_GRU, FUSED_GRU_OUTPUTS, LEGACY)
raw(
    "fusion_gru_reverse",
    "fusion_gru",
    {**FUSED_GRU, "Bias": small(1, 3 * D), "H0": STATE},
    FUSED_GRU_OUTPUTS,
    LEGACY,
    is_reverse=True,
    use_seq=False,
)
FUSED_LSTM = {"X": rows(5), "WeightX": small(5, 4 * D), "WeightH": small(D, 4 * D)}
raw(
    "fusion_lstm_peepholes",
    "fusion_lstm",
    {**FUSED_LSTM, "Bias": small(1, 7 * D)},
    FUSED_LSTM_OUTPUTS,
    LEGACY,
)
raw(
    "fusion_lstm_reverse",
    "fusion_lstm",
    {**FUSED_LSTM, **STATES, "Bias": small(1, 4 * D)},
    FUSED_LSTM_OUTPUTS,
    LEGACY,
    use_peepholes=False,
    is_reverse=True,
)

UNIT = {"Input": f32((3, 3), 3 * D), "HiddenPrev": STATE, "Weight": small(D, 3 * D)}
raw("gru_unit", "gru_unit", UNIT, "Gate ResetHiddenPrev Hidden", LEGACY)
raw(
    "gru_unit_origin",
    "gru_unit",
    {**UNIT, "Bias": small(1, 3 * D)},
    "Gate ResetHiddenPrev Hidden",
    origin_mode=True,
    activation=3,
    gate_activation=2,
)
raw(
    "lstm_unit",
    "lstm_unit",
    {"X": f32((3, 3), 4 * D), "C_prev": STATE},
    "C H",
    "1.8",
    forget_bias=0.5,
)

FC = {"Input": f32((2, 1), 3, 4), "W": small(12, 5)}
raw("fc_flattens", "fc", FC, on=LEGACY)
raw(
    "fc_relu",
    "fc",
    {**FC, "W": small(4, 5), "Bias": small(5)},
    on=LEGACY,
    in_num_col_dims=2,
    activation_type="relu",
)
raw("fc_ragged", "fc", {"Input": rows(4), "W": small(4, 5), "Bias": small(1, 5)}, on=LEGACY)
raw("fc_padded", "fc", {"Input": f32(3, 4), "W": small(8, 9)}, on=LEGACY, padding_weights=True)

PADDED = f32((3, 2), (4, 2), 5)
SIZES = given([4, 1, 3], [1, 1], dtype="int64")
for kind in ("LSTM", "GRU", "SimpleRNN"):

    def layer(kind=kind, **options):
        return getattr(paddle.nn, kind)(5, D, **options)

    def with_state(x, state, sizes, kind=kind, layer=layer):
        first = (state, state * 2) if kind == "LSTM" else state
        return layer(num_layers=2, direction="bidirect")(x, first, sizes)

    case(f"{kind}_plain", lambda x, layer=layer: layer(time_major=True)(x), PADDED)
    case(f"{kind}_stacked", with_state, PADDED, f32(4, (3, 2), D), SIZES)

case("SimpleRNN_relu", lambda x: paddle.nn.SimpleRNN(5, D, 2, activation="relu")(x), PADDED)
case(
    "LSTM_dropout_and_no_steps",
    lambda x, sizes: paddle.nn.LSTM(5, D, 2, dropout=0.5)(x, sequence_length=sizes),
    PADDED,
    given([4, 0, 3], [0, 2], dtype="int32"),
)


def in_pir(x, gru_weights, gru_bias, y, lstm_weights, lstm_bias, state):
    ops = paddle._C_ops
    return [
        ops.gru(x, state, gru_weights, gru_bias, "tanh", "sigmoid", True, False, True),
        ops.lstm(
            y, state, -state, lstm_weights, lstm_bias, True, False, True, "sigmoid", "tanh", "tanh"
        ),
    ]


def unit_in_pir(*inputs):
    return paddle._C_ops.gru_unit(*inputs, 2, 1, False)


def fused_in_pir(x, w_x, w_h, bias, state):
    options = ("tanh", "sigmoid", False, True, False, False)
    return paddle._C_ops.fusion_gru(x, state, w_x, w_h, bias, *options)


case("in_pir", in_pir, *GRU.values(), small(1, 3 * D), *LSTM.values(), STATE, on="3.3")
case("unit_in_pir", unit_in_pir, *UNIT.values(), small(1, 3 * D), on="3.3")
case("fused_in_pir", fused_in_pir, *FUSED_GRU.values(), small(1, 3 * D), STATE, on="3.3")
case(
    "fc_in_pir",
    lambda *xs: paddle._C_ops.fc(*xs, 1, "relu", False),
    *FC.values(),
    small(5),
    on="3.3",
)
raw(
    "fusion_lstm_translated",
    "fusion_lstm",
    {**FUSED_LSTM, **STATES, "Bias": small(1, 7 * D)},
    FUSED_LSTM_OUTPUTS,
    on="3.3",
    options={"translated": True},
)
