"""RNN, GRU and LSTM: as the core's recurrent ops where those fit, and otherwise as a loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.op import Op
from oarlock.core.ops.recurrent import Gru, Lstm, SimpleRnn
from oarlock.core.types import INT64, differ
from oarlock.errors import ModelError
from oarlock.frontends.common import ragged
from oarlock.frontends.common.axes import positions, swap_last
from oarlock.frontends.common.layout import of_rank
from oarlock.frontends.onnx.cells import Cell, RecurrentLayer, read_cells, walk_in_loop
from oarlock.frontends.onnx.contrib import microsoft
from oarlock.frontends.onnx.flow import FlowBuilder
from oarlock.frontends.onnx.node import NodeReader
from oarlock.frontends.onnx.registry import lowers_onnx
from oarlock.frontends.onnx.rules.dynamic_quantization import dynamic_matmul
from oarlock.frontends.onnx.rules.quantization import dequantized

# For each block of gates in the core's order, its place in ONNX's.
_BLOCKS = {"RNN": (0,), "GRU": (0, 1, 2), "LSTM": (3, 0, 2, 1)}
_PEEPHOLES = (0, 2, 1)
(_QUANTIZED_LSTM,) = microsoft("DynamicQuantizeLSTM")  # Its weights come transposed.


@lowers_onnx(*_BLOCKS, _QUANTIZED_LSTM)
def recurrent(node: NodeReader, g: FlowBuilder) -> list[Value]:
    directions = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    reversals = node.choice("direction", directions)
    is_batch_first = node.choice("layout", {0: False, 1: True}, 0)
    x = of_rank(node.input(), 3)
    x = x if is_batch_first else g.transpose(x, (1, 0, 2))
    kind, hidden_axis = ("LSTM", 1) if node.type == _QUANTIZED_LSTM else (node.type, 2)
    size, cells = (
        of_rank(node.input(2), 3).shape[hidden_axis],
        read_cells(node, kind, len(reversals)),
    )
    if differ(node.attr("hidden_size"), size) or differ(node.input(2).shape[0], len(reversals)):
        raise ModelError(f"hidden_size and direction do not suit the weights {node.input(2).type}")
    lengths = node.ints(g, "sequence_lens", 4)
    halves = []
    for index, (reverse, cell) in enumerate(zip(reversals, cells)):
        layer = _layer(node, g, kind, index, x, is_batch_first)
        walk = _packed if cell.in_core() else walk_in_loop
        halves.append(walk(g, cell, layer, lengths, reverse))
    hidden, *lasts = (g.concat([g.unsqueeze(v, [0]) for v in kind], 0) for kind in zip(*halves))
    if lengths:  # Runtimes give zeros for a sequence with no steps.
        is_filled = g.unsqueeze(g.apply("greater", lengths, 0), [1])
        lasts = [g.where(is_filled, last, 0) for last in lasts]
    if is_batch_first:
        return [g.transpose(hidden, (1, 2, 0, 3)), *(g.transpose(v, (1, 0, 2)) for v in lasts)]
    return [g.transpose(hidden, (2, 0, 1, 3)), *lasts]


def _layer(
    node: NodeReader, g: Builder, kind: str, index: int, x: Value, is_batch_first: bool
) -> RecurrentLayer:
    def own(place: int, axis: int = 0) -> Value | None:
        given = node.optional(place)
        return given and g.gather(given, g.constant(index, INT64), axis)

    def reordered(parameter: Value, order: Sequence[int] = _BLOCKS[kind]) -> Value:
        blocks = g.reshape(parameter, [len(order), -1])
        return g.reshape(g.gather(blocks, g.ints(order)), g.shape(parameter))

    def in_core_order(place: int) -> Value:
        """A weight as [input, gate], or its scale or its zero point."""
        given = own(place) or node.input(place)
        if node.type == _QUANTIZED_LSTM and given.rank < 2:
            return reordered(given) if given.rank else given
        return swap_last(
            g, reordered(swap_last(g, given) if node.type == _QUANTIZED_LSTM else given)
        )

    to_input, to_state = in_core_order(1), in_core_order(2)
    if node.type == _QUANTIZED_LSTM:
        gates = dynamic_matmul(g, x, to_input, in_core_order(8), in_core_order(9))
        to_state = dequantized(g, to_state, in_core_order(10), in_core_order(11), axis=1)
    else:
        gates = g.matmul(x, to_input)
    size, width = g.dim(to_state, 0), g.dim(to_state, 1)
    biases = own(3) or g.full(g.mul(width, 2), 0, x.dtype)
    bias, state_bias = (
        reordered(g.narrow(biases, 0, 0, width)),
        reordered(g.narrow(biases, 0, width)),
    )
    extra = None
    if node.attr("linear_before_reset", 0):  # The candidate's is inside the reset gate's product.
        extra = g.narrow(state_bias, 0, g.mul(size, 2))
        state_bias = g.pad(g.narrow(state_bias, 0, 0, g.mul(size, 2)), {0: (0, size)})
    if peepholes := own(7):
        extra = g.reshape(reordered(peepholes, _PEEPHOLES), [3, -1])
    zeros = g.full([g.dim(x, 0), size], 0, x.dtype)
    places = (5, 6) if kind == "LSTM" else (5,)
    first = [own(place, int(is_batch_first)) or zeros for place in places]
    return RecurrentLayer(g.add(gates, g.add(bias, state_bias)), to_state, first, extra)


def _packed(
    g: FlowBuilder, cell: Cell, layer: RecurrentLayer, lengths: Value | None, reverse: bool
) -> list[Value]:
    count, steps = g.dim(layer.gates, 0), g.dim(layer.gates, 1)
    if lengths:
        gates, (offsets,) = ragged.unpad(g, layer.gates, lengths)[:2]
    else:
        gates = ragged.merge_leading(g, layer.gates)
        offsets = g.mul(positions(g, g.add(count, 1)), steps)
    names: list[Any] = [function.name for function in cell.functions]
    op: Op
    if cell.kind == "GRU":
        op = Gru(reverse, True, *names)
    else:
        op = (Lstm if cell.kind == "LSTM" else SimpleRnn)(reverse, *names)
    extra = filter(None, [layer.extra])
    results = g.emit_all(op, gates, offsets, layer.weights, *layer.first, *extra)
    if lengths:
        hidden = ragged.pad(g, results[0], offsets, steps, g.constant(0, gates.dtype))
    else:
        hidden = g.reshape(results[0], [count, steps, g.dim(results[0], 1)], zero_copies=False)
    return [hidden, *results[len(layer.first) :]]
