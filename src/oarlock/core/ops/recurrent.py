"""Recurrent layers over packed sequences.

`gates` is [rows, G·D]: the input, already projected and with its bias. `weights` is [D, G·D], with
the same G blocks of columns. Initial and last states are [sequences, D]. With `reverse`, each
sequence is walked from its end, and every result stays in the row that it belongs to.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.ops.segments import count_sequences, schedule
from oarlock.core.types import Array, Shape, TensorType, check_dtypes, differ, show
from oarlock.errors import OperandError

Activation = Literal["sigmoid", "tanh", "relu", "identity"]
ACTIVATIONS: dict[str, Callable[[Array], Any]] = {
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "identity": lambda x: x,
}


def _expect(name: str, operand: TensorType, dims: Shape) -> None:
    if operand.rank != len(dims) or any(map(differ, operand.shape, dims)):
        raise OperandError(f"expected {name} of shape {show(dims)}, got {operand}")


def _layer_types(
    blocks: int, gates: TensorType, offsets: TensorType, weights: TensorType, *states: TensorType
) -> tuple[TensorType, TensorType]:
    """The types of a result for each row, and of one for each sequence."""
    dtype = check_dtypes(gates, weights, *states, kinds="f")
    size = weights.shape[0] if weights.rank else None
    width = None if size is None else blocks * size
    _expect("recurrent weights", weights, (size, width))
    _expect("gates", gates, (None, width))
    count = count_sequences(offsets, gates.shape[0])
    for state in states:
        _expect("an initial state", state, (count, size))
    return TensorType(dtype, (gates.shape[0], size)), TensorType(dtype, (count, size))


def _unroll(
    cell: Callable[..., Sequence[Array]], gates: Array, offsets: Array, reverse: bool, *first: Array
) -> tuple[Array, ...]:
    """Every state for each row, then every state at the end of each sequence."""
    order, rows, steps = schedule(offsets, reverse)
    gates = gates[rows]
    states = [state[order] for state in first]
    histories = [np.empty((len(rows), state.shape[1]), state.dtype) for state in first]
    for step in steps:
        going = [state[: step.stop - step.start] for state in states]
        for state, history, following in zip(going, histories, cell(gates[step], *going)):
            state[:] = history[step] = following
    by_row, by_sequence = np.argsort(rows), np.argsort(order)
    return (*(history[by_row] for history in histories), *(state[by_sequence] for state in states))


class _Layer(Op):
    def flops(self, operands: Sequence[TensorType], result: TensorType) -> int:
        return 2 * (operands[0].shape[0] or 0) * (operands[2].size or 0)


@frozen
class SimpleRnn(_Layer):
    """(gates, offsets, weights, h0) → (hidden, last hidden), by h = activation(gates + h·W)."""

    reverse: bool = False
    activation: Activation = "tanh"

    def infer(
        self, gates: TensorType, offsets: TensorType, weights: TensorType, h0: TensorType
    ) -> tuple[TensorType, ...]:
        return _layer_types(1, gates, offsets, weights, h0)

    def compute(self, gates: Array, offsets: Array, weights: Array, h0: Array) -> Any:
        activate = ACTIVATIONS[self.activation]
        return _unroll(lambda x, h: [activate(x + h @ weights)], gates, offsets, self.reverse, h0)


@frozen
class Gru(_Layer):
    """(gates, offsets, weights, h0[, bias]) → (hidden, last hidden).

    The blocks are update, reset and candidate. u, r = gate(x + h·W), and the candidate is
    c = activation(x + (r⊙h)·W), or activation(x + r⊙(h·W + bias)) when `bias` [D] is given.
    The next h is u⊙h + (1-u)⊙c with `update_keeps`, and (1-u)⊙h + u⊙c without.
    """

    reverse: bool = False
    update_keeps: bool = True
    gate: Activation = "sigmoid"
    activation: Activation = "tanh"

    def infer(
        self,
        gates: TensorType,
        offsets: TensorType,
        weights: TensorType,
        h0: TensorType,
        bias: TensorType | None = None,
    ) -> tuple[TensorType, ...]:
        types = _layer_types(3, gates, offsets, weights, h0)
        if bias is not None:
            check_dtypes(gates, bias)
            _expect("a bias", bias, weights.shape[:1])
        return types

    def compute(
        self, gates: Array, offsets: Array, weights: Array, h0: Array, bias: Array | None = None
    ) -> Any:
        size = len(weights)
        gate, activate = ACTIVATIONS[self.gate], ACTIVATIONS[self.activation]
        to_gates, to_candidate = map(np.ascontiguousarray, np.split(weights, [2 * size], axis=1))

        def cell(x: Array, h: Array) -> list[Array]:
            both = gate(x[:, : 2 * size] + h @ to_gates)
            u, r = both[:, :size], both[:, size:]
            recalled = (r * h) @ to_candidate if bias is None else r * (h @ to_candidate + bias)
            c = activate(x[:, 2 * size :] + recalled)
            return [c + u * (h - c) if self.update_keeps else h + u * (c - h)]

        return _unroll(cell, gates, offsets, self.reverse, h0)


@frozen
class Lstm(_Layer):
    """(gates, offsets, weights, h0, c0[, peepholes]) → (hidden, cell, last hidden, last cell).

    The blocks of z = x + h·W are candidate, input, forget and output. `peepholes` is [3, D]: the
    input and forget gates add theirs times the old cell, the output gate its own times the new.
    c = gate(f)⊙c + gate(i)⊙candidate(z), and h = gate(o)⊙activation(c).
    """

    reverse: bool = False
    gate: Activation = "sigmoid"
    candidate: Activation = "tanh"
    activation: Activation = "tanh"

    def infer(
        self,
        gates: TensorType,
        offsets: TensorType,
        weights: TensorType,
        h0: TensorType,
        c0: TensorType,
        peepholes: TensorType | None = None,
    ) -> tuple[TensorType, ...]:
        rows, last = _layer_types(4, gates, offsets, weights, h0, c0)
        if peepholes is not None:
            check_dtypes(gates, peepholes)
            _expect("peepholes", peepholes, (3, weights.shape[0]))
        return rows, rows, last, last

    def compute(
        self,
        gates: Array,
        offsets: Array,
        weights: Array,
        h0: Array,
        c0: Array,
        peepholes: Array | None = None,
    ) -> Any:
        gate, propose = ACTIVATIONS[self.gate], ACTIVATIONS[self.candidate]
        activate = ACTIVATIONS[self.activation]

        def cell(x: Array, h: Array, c: Array) -> list[Array]:
            z, i, f, o = (x + h @ weights).reshape(len(x), 4, len(weights)).swapaxes(0, 1)
            if peepholes is not None:
                i, f = i + peepholes[0] * c, f + peepholes[1] * c
            c = gate(f) * c + gate(i) * propose(z)
            if peepholes is not None:
                o = o + peepholes[2] * c
            return [gate(o) * activate(c), c]

        return _unroll(cell, gates, offsets, self.reverse, h0, c0)
