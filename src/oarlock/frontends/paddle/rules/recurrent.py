"""GRU and LSTM over ragged rows, their fused forms, and their single steps."""

from __future__ import annotations

from typing import Any

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.recurrent import ACTIVATIONS, Gru, Lstm
from oarlock.errors import ModelError
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle import ragged_inputs
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers

_BY_NAME: dict[Any, Any] = {name: name for name in ACTIVATIONS} | {"": "identity"}
_BY_NUMBER: dict[Any, Any] = dict(enumerate(["identity", "sigmoid", "tanh", "relu"]))
# The scales only serve int8 inputs, which these rules refuse by their dtype.
_INERT = ["is_test", "use_seq", "scale_data", "shift_data", "scale_weights", "force_fp32_output"]


def _weights(op: PaddleOp) -> tuple[Value, int]:
    """The recurrent weights, and the size of a state."""
    weights = op.input("weight", "weight_h")
    size = weights.shape[0] if weights.rank == 2 else None
    if size is None:
        raise ModelError(f"expected recurrent weights of a known shape, got {weights.type}")
    return weights, size


def _gru_weights(op: PaddleOp, g: Builder) -> tuple[Value, Value, int]:
    """Paddle declares [D, 3D], but stores a [D, 2D] matrix and then a [D, D] one."""
    weights, size = _weights(op)
    flat, split = g.reshape(weights, [3 * size * size]), 2 * size * size
    to_gates = g.reshape(g.narrow(flat, 0, 0, split), [size, 2 * size])
    return to_gates, g.reshape(g.narrow(flat, 0, split), [size, size]), size


def _projected(op: PaddleOp, g: Builder) -> LodValue:
    """The input of a plain op, or that of a fused one times its own weights."""
    if not op.type.startswith("fusion_"):
        return ragged_inputs.sequences(op, "input")
    x = ragged_inputs.sequences(op, "x")
    rows = g.reshape(x.value, [0, -1]) if x.value.rank > 2 else x.value
    return x._replace(value=g.matmul(rows, op.input("weight_x")))


def _initial(op: PaddleOp, g: Builder, slot: str, x: LodValue, size: int) -> Value:
    count = g.apply("max", g.sub(g.dim(x.lod[-1], 0), 1), 0)
    return op.optional(slot) or g.full([count, size], 0, x.value.dtype)


@lowers(
    "gru",
    "fusion_gru",
    pir=["gru(input, h0, weight, bias)", "fusion_gru(x, h0, weight_x, weight_h, bias)"],
    ignores=_INERT,
)
def gru(op: PaddleOp, g: Builder) -> dict[str | int, LodValue]:
    x = _projected(op, g)
    to_gates, to_candidate, size = _gru_weights(op, g)
    bias = op.optional("bias")
    gates = g.add(x.value, g.reshape(bias, [3 * size])) if bias else x.value
    layer = Gru(
        op.attr("is_reverse", False),
        op.attr("origin_mode", False),
        op.choice("gate_activation", _BY_NAME, "sigmoid"),
        op.choice("activation", _BY_NAME, "tanh"),
    )
    weights, h0 = g.concat([to_gates, to_candidate], 1), _initial(op, g, "h0", x, size)
    hidden, _ = g.emit_all(layer, gates, x.lod[0], weights, h0)
    # PIR puts the scratch results first.
    return {len(op.operation.outputs) - 1 if op.is_pir else "Hidden": x._replace(value=hidden)}


@lowers(
    "lstm",
    "fusion_lstm",
    pir=["lstm(input, h0, c0, weight, bias)", "fusion_lstm(x, weight_x, weight_h, bias, h0, c0)"],
    outputs=["Hidden", "Cell"],
    ignores=_INERT,
)
def lstm(op: PaddleOp, g: Builder) -> tuple[LodValue, LodValue]:
    x, (weights, size) = _projected(op, g), _weights(op)
    has_peepholes = op.attr("use_peepholes", True)
    bias = g.reshape(op.input("bias"), [7 if has_peepholes else 4, size])
    gates = g.add(x.value, g.flatten(g.narrow(bias, 0, 0, 4)))
    layer = Lstm(
        op.attr("is_reverse", False),
        op.choice("gate_activation", _BY_NAME, "sigmoid"),
        op.choice("candidate_activation", _BY_NAME, "tanh"),
        op.choice("cell_activation", _BY_NAME, "tanh"),
    )
    operands = [_initial(op, g, slot, x, size) for slot in ("h0", "c0")]
    operands += [g.narrow(bias, 0, 4)] if has_peepholes else []
    hidden, cell, _, _ = g.emit_all(layer, gates, x.lod[0], weights, *operands)
    return x._replace(value=hidden), x._replace(value=cell)


def _activate(g: Builder, function: str, x: Value) -> Value:
    return x if function == "identity" else g.apply(function, x)


@lowers(
    "gru_unit",
    pir="gru_unit(input, hidden_prev, weight, bias)",
    outputs=["Gate", "ResetHiddenPrev", "Hidden"],
)
def gru_step(op: PaddleOp, g: Builder) -> tuple[Value, Value, Value]:
    x, h = op.input("input"), op.input("hidden_prev")
    to_gates, to_candidate, size = _gru_weights(op, g)
    if bias := op.optional("bias"):
        x = g.add(x, g.reshape(bias, [3 * size]))
    both = g.add(g.narrow(x, 1, 0, 2 * size), g.matmul(h, to_gates))
    both = _activate(g, op.choice("gate_activation", _BY_NUMBER, 1), both)
    update, reset = g.narrow(both, 1, 0, size), g.mul(g.narrow(both, 1, size), h)
    candidate = g.add(g.narrow(x, 1, 2 * size), g.matmul(reset, to_candidate))
    candidate = _activate(g, op.choice("activation", _BY_NUMBER, 2), candidate)
    start, end = (candidate, h) if op.attr("origin_mode", False) else (h, candidate)
    hidden = g.add(start, g.mul(update, g.sub(end, start)))
    return g.concat([both, candidate], 1), reset, hidden


@lowers("lstm_unit", outputs=["C", "H"])
def lstm_step(op: PaddleOp, g: Builder) -> tuple[Value, Value]:
    c = op.input("c_prev")
    blocks = g.reshape(op.input("x"), [0, 4, g.dim(c, 1)])
    i, f, o, z = (g.gather(blocks, g.constant(n), 1) for n in range(4))
    kept = g.mul(g.apply("sigmoid", g.add(f, op.attr("forget_bias", 0.0))), c)
    c = g.add(kept, g.mul(g.apply("sigmoid", i), g.apply("tanh", z)))
    return c, g.mul(g.apply("sigmoid", o), g.apply("tanh", c))
