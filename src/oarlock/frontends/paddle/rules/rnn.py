"""The `rnn` op: stacked, optionally bidirectional layers over a padded batch."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.recurrent import Gru, Lstm, SimpleRnn
from oarlock.errors import ModelError
from oarlock.frontends.common import ragged
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers

# For each block of gates in the core's order, its place in this op's weights.
_BLOCKS = {"LSTM": (2, 0, 1, 3), "GRU": (1, 0, 2), "RNN_TANH": (0,), "RNN_RELU": (0,)}


@lowers(
    "rnn",
    pir="rnn(input, pre_state, weight_list, sequence_length, dropout_state)",
    outputs=["Out", "DropoutState", "State"],
    ignores=["dropout_state", "seed", "input_size", "hidden_size", "is_test", "dropout_prob"],
)
def rnn(op: PaddleOp, g: Builder) -> tuple[Value, None, list[Value]]:
    mode = op.choice("mode", {mode: mode for mode in _BLOCKS})
    layers, directions = op.attr("num_layers", 1), 2 if op.attr("is_bidirec", False) else 1
    # Paddle's predictor sets is_test on every legacy op.
    if op.is_pir and op.attr("dropout_prob", 0.0) and layers > 1:
        op.choice("is_test", {True: None})
    states, parameters = op.inputs("pre_state"), op.inputs("weight_list")
    cells = layers * directions
    if cells < 1 or len(parameters) != 4 * cells or len(states) != 1 + (mode == "LSTM"):
        raise ModelError(
            f"{len(parameters)} weights and {len(states)} states do not make {cells} {mode} cells"
        )
    padded = g.transpose(op.input("input"), (1, 0, 2))
    count, steps = g.dim(padded, 0), g.dim(padded, 1)
    if sizes := op.optional("sequence_length"):
        x, (offsets,) = ragged.unpad(g, padded, g.ints(sizes))[:2]
    else:
        x = ragged.merge_leading(g, padded)
        offsets = g.mul(ragged.count_up(g, g.add(count, 1)), steps)

    finals: list[Sequence[Value]] = []
    for _ in range(layers):
        halves = []
        for reverse in (False, True)[:directions]:
            cell = len(finals)
            own = [parameters[2 * (part * cells + cell) + n] for part in (0, 1) for n in (0, 1)]
            first = [g.gather(state, g.constant(cell)) for state in states]
            results = _layer(g, mode, reverse, x, offsets, own, first)
            halves.append(results[0])
            finals.append(results[len(states) :])
        x = g.concat(halves, 1)

    if sizes:
        padded = ragged.pad(g, x, offsets, steps, g.constant(0, x.dtype))
    else:
        padded = g.reshape(x, [count, steps, g.dim(x, 1)], zero_copies=False)
    last = [g.concat([g.unsqueeze(state, [0]) for state in kind], 0) for kind in zip(*finals)]
    return g.transpose(padded, (1, 0, 2)), None, last


def _layer(
    g: Builder,
    mode: str,
    reverse: bool,
    x: Value,
    offsets: Value,
    parameters: Sequence[Value],
    first: Sequence[Value],
) -> list[Value]:
    w_x, w_h, b_x, b_h = (_reordered(g, p, _BLOCKS[mode]) for p in parameters)
    projected, weights = g.matmul(x, g.transpose(w_x, (1, 0))), g.transpose(w_h, (1, 0))
    if mode == "GRU":
        # The candidate's recurrent bias is inside the reset gate's product.
        size = g.dim(weights, 0)
        outside, inside = g.narrow(b_h, 0, 0, g.mul(size, 2)), g.narrow(b_h, 0, g.mul(size, 2))
        bias = g.add(b_x, g.concat([outside, g.full(size, 0, b_h.dtype)], 0))
        return g.emit_all(Gru(reverse), g.add(projected, bias), offsets, weights, *first, inside)
    simple = SimpleRnn(reverse, "relu" if mode == "RNN_RELU" else "tanh")
    gates = g.add(projected, g.add(b_x, b_h))
    return g.emit_all(Lstm(reverse) if mode == "LSTM" else simple, gates, offsets, weights, *first)


def _reordered(g: Builder, parameter: Value, order: Sequence[int]) -> Value:
    shape = g.shape(parameter)
    blocks = g.reshape(parameter, [len(order), -1])
    return g.reshape(g.gather(blocks, g.ints(order)), shape)
