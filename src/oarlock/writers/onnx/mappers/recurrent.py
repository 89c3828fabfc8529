"""Recurrent layers: ONNX's own op where it has the same meaning, and a Loop where it does not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.core.graph import Value
from oarlock.core.ops.recurrent import Gru, Lstm, SimpleRnn
from oarlock.core.ops.slicing import END
from oarlock.core.types import FLOAT32, INT32, Array, TensorType
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.padding import Padding, made_by
from oarlock.writers.onnx.registry import maps

_OPSET = 9
_CELLS, _LAST_CELL = 1, 3  # among the results of Lstm
_ACTIVATIONS = {"sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu"}


def _activate(g: OnnxBuilder, function: str, x: Value) -> Value:
    return x if function == "identity" else g.apply(function, x)


def _blocks(g: OnnxBuilder, x: Value, count: int) -> list[Value]:
    split = g.reshape(x, [0, count, -1])
    return [g.gather(split, g.constant(n), 1) for n in range(count)]


def _looped(
    g: OnnxBuilder,
    layout: Padding,
    gates: Value,
    reverse: bool,
    first: Sequence[Value],
    cell: Callable[..., Sequence[Value]],
) -> list[Value]:
    reverse = reverse and not layout.is_mirrored
    padded, last_step = layout.pad(gates), g.scalar(g.sub(layout.steps, 1))

    def advance(iteration: Value, *states: Value) -> Sequence[Value]:
        step = g.sub(last_step, iteration) if reverse else iteration
        going, following = layout.going(step), cell(g.gather(padded, step), *states)
        return [g.where(going, new, old) for new, old in zip(following, states)] * 2

    results = g.repeat(layout.steps, first, advance, gathers=len(first))
    histories = results[len(first) :]
    if reverse:
        histories = [g.slice(x, [0], [-1], [-END], [-1]) for x in histories]
    return [*map(layout.pack, histories), *results[: len(first)]]


def _projection(gates: Value, width: int) -> tuple[Value, Array, Array]:
    """`gates` as x·W + b. ONNX's layers always project, so let them take over a constant one."""
    x, bias = gates, np.zeros(width, FLOAT32)
    while (terms := made_by(x, "Add")) and terms[1].constant is not None:
        if terms[1].shape not in ((width,), (1, width)) or terms[0].type.dims != gates.type.dims:
            break
        x, bias = terms[0], bias + terms[1].constant.ravel()
    factors = made_by(x, "MatMul")
    if factors and factors[1].constant is not None and factors[1].shape[1:] == (width,):
        return factors[0], factors[1].constant, bias
    return x, np.eye(width, dtype=FLOAT32), bias


def _suits_onnx(gates: Value, functions: Sequence[str], *parameters: Value | None) -> bool:
    known = all(x is None or x.constant is not None for x in parameters)
    return known and gates.dtype == FLOAT32 and set(functions) <= set(_ACTIVATIONS)


def _contents(x: Value) -> Array:
    assert x.constant is not None
    return x.constant


def _layer(
    g: OnnxBuilder,
    op_type: str,
    layout: Padding,
    gates: Value,
    weights: Value,
    first: Sequence[Value],
    arrange: Callable[[Array], Array],
    functions: Sequence[str],
    reverse: bool,
    inner_bias: Value | None = None,
    peepholes: Array | None = None,
    **attributes: Any,
) -> list[Value]:
    """The hidden rows, then the last states. `arrange` turns our blocks of gates into ONNX's."""
    size, width = _contents(weights).shape
    x, projection, bias = _projection(gates, width)
    recurrent_bias = np.zeros(width, FLOAT32)
    if inner_bias is not None:
        recurrent_bias[-size:] = _contents(inner_bias)

    def arranged(columns: Array) -> Array:
        return arrange(columns.T.reshape(width // size, size, -1)).reshape(1, width, -1)

    biases = np.concatenate([arranged(bias), arranged(recurrent_bias)], 1)[..., 0]
    states = [TensorType(FLOAT32, (1, None, size))] * len(first)
    hidden, *lasts = g.onnx_all(
        op_type,
        layout.pad(x),
        *map(g.constant, (arranged(projection), arranged(_contents(weights)), biases)),
        None if layout.is_dense else g.cast(layout.lengths, INT32),
        *(g.unsqueeze(state, [0]) for state in first),
        None if peepholes is None else g.constant(peepholes.reshape(1, -1)),
        results=[TensorType(FLOAT32, (None, 1, None, size)), *states],
        hidden_size=size,
        # OpenVINO reverses wrongly where lengths differ, so there the layout does it.
        direction="reverse" if reverse and not layout.is_mirrored else "forward",
        activations=[_ACTIVATIONS[function] for function in functions],
        **attributes,
    )
    hidden, lasts = g.squeeze(hidden, [1]), [g.squeeze(state, [0]) for state in lasts]
    if not layout.is_dense:
        lasts[0] = layout.last(hidden)  # OpenVINO's own is the state after the padding.
        filled = layout.going(g.ints([0]))  # Runtimes give zeros for a sequence with no steps.
        lasts = [g.where(filled, last, state) for last, state in zip(lasts, first)]
    return [layout.pack(hidden), *lasts]


@maps(SimpleRnn, since=_OPSET)
def simple_rnn(
    op: SimpleRnn, g: OnnxBuilder, gates: Value, offsets: Value, weights: Value, h0: Value
) -> list[Value]:
    layout, functions = Padding(g, offsets, op.reverse), [op.activation]
    if _suits_onnx(gates, functions, weights):
        return _layer(g, "RNN", layout, gates, weights, [h0], np.asarray, functions, op.reverse)

    def cell(x: Value, h: Value) -> list[Value]:
        return [_activate(g, op.activation, g.add(x, g.matmul(h, weights)))]

    return _looped(g, layout, gates, op.reverse, [h0], cell)


@maps(Gru, since=_OPSET)
def gru(
    op: Gru,
    g: OnnxBuilder,
    gates: Value,
    offsets: Value,
    weights: Value,
    h0: Value,
    bias: Value | None = None,
) -> list[Value]:
    layout, functions = Padding(g, offsets, op.reverse), [op.gate, op.activation]
    if op.gate == "sigmoid" and _suits_onnx(gates, functions, weights, bias):
        # ONNX's update gate always keeps, and 1 - sigmoid(x) is sigmoid(-x).
        signs = np.array([1 if op.update_keeps else -1, 1, 1], FLOAT32).reshape(3, 1, 1)
        return _layer(
            g,
            "GRU",
            layout,
            gates,
            weights,
            [h0],
            lambda blocks: blocks * signs,
            functions,
            op.reverse,
            inner_bias=bias,
            linear_before_reset=bias is not None,
        )
    to_update, to_reset, to_candidate = _blocks(g, weights, 3)

    def cell(x: Value, h: Value) -> list[Value]:
        u, r, c = _blocks(g, x, 3)
        u = _activate(g, op.gate, g.add(u, g.matmul(h, to_update)))
        r = _activate(g, op.gate, g.add(r, g.matmul(h, to_reset)))
        if bias is None:
            recalled = g.matmul(g.mul(r, h), to_candidate)
        else:
            recalled = g.mul(r, g.add(g.matmul(h, to_candidate), bias))
        c = _activate(g, op.activation, g.add(c, recalled))
        start, end = (c, h) if op.update_keeps else (h, c)
        return [g.add(start, g.mul(u, g.sub(end, start)))]

    return _looped(g, layout, gates, op.reverse, [h0], cell)


@maps(Lstm, since=_OPSET)
def lstm(
    op: Lstm,
    g: OnnxBuilder,
    gates: Value,
    offsets: Value,
    weights: Value,
    h0: Value,
    c0: Value,
    peepholes: Value | None = None,
) -> list[Value]:
    layout, functions = Padding(g, offsets, op.reverse), [op.gate, op.candidate, op.activation]
    unread = g.unread

    def gate(x: Value, c: Value, row: int) -> Value:
        seen = x if peepholes is None else g.add(x, g.mul(c, g.gather(peepholes, g.constant(row))))
        return _activate(g, op.gate, seen)

    def cell(x: Value, h: Value, c: Value) -> list[Value]:
        z, i, f, o = _blocks(g, g.add(x, g.matmul(h, weights)), 4)
        c = g.add(g.mul(gate(f, c, 1), c), g.mul(gate(i, c, 0), _activate(g, op.candidate, z)))
        return [g.mul(gate(o, c, 2), _activate(g, op.activation, c)), c]

    # ONNX's op does not give each row's cell. OpenVINO's ignores peepholes, and where lengths
    # differ its last cell is the one after the padding.
    misread = peepholes is not None or not (layout.is_dense or _LAST_CELL in unread)
    suits = _suits_onnx(gates, functions, weights, peepholes) and _CELLS in unread
    if not suits or (g.portable and misread):
        return _looped(g, layout, gates, op.reverse, [h0, c0], cell)
    hidden, *lasts = _layer(
        g,
        "LSTM",
        layout,
        gates,
        weights,
        [h0, c0],
        lambda blocks: blocks[[1, 3, 2, 0]],  # input, output, forget, candidate
        functions,
        op.reverse,
        peepholes=None if peepholes is None else _contents(peepholes)[[0, 2, 1]],
    )
    return [hidden, hidden, *lasts]  # Nothing reads the second.
