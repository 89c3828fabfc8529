"""ONNX's recurrent cells with the options that the core's ops lack, decomposed into a loop."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.recurrent import ACTIVATIONS
from oarlock.core.ops.slicing import END
from oarlock.frontends.onnx.flow import FlowBuilder
from oarlock.frontends.onnx.node import NodeReader

_DEFAULTS = {"RNN": ("Tanh",), "GRU": ("Sigmoid", "Tanh"), "LSTM": ("Sigmoid", "Tanh", "Tanh")}
# The defaults of each function's alpha and beta, as far as it has them.
PARAMETERS: dict[str, tuple[float, ...]] = {
    **dict.fromkeys(("relu", "tanh", "sigmoid", "softsign", "softplus"), ()),
    "affine": (1, 0),
    "leakyrelu": (0.01,),
    "thresholdedrelu": (1,),
    "scaledtanh": (1, 1),
    "hardsigmoid": (0.2, 0.5),
    "elu": (1,),
}


class GateFunction(NamedTuple):
    name: str
    parameters: tuple[float, ...]

    def of(self, g: Builder, x: Value) -> Value:
        match self:
            case "affine", (alpha, beta):
                return g.add(g.mul(x, alpha), beta)
            case "scaledtanh", (alpha, beta):
                return g.mul(g.apply("tanh", g.mul(x, beta)), alpha)
            case "thresholdedrelu", (alpha,):
                return g.where(g.apply("greater", x, alpha), x, 0)
            case "softsign", _:
                return g.div(x, g.add(g.apply("abs", x), 1))
        renamed = {"leakyrelu": "leaky_relu", "hardsigmoid": "hard_sigmoid"}
        return g.apply(renamed.get(self.name, self.name), x, parameters=self.parameters)


class Cell(NamedTuple):
    kind: str  # "RNN", "GRU" or "LSTM"
    functions: list[GateFunction]
    clip: float | None
    couples: bool  # the forget gate is 1 less the input gate

    def in_core(self) -> bool:
        known = all(function.name in ACTIVATIONS for function in self.functions)
        return known and self.clip is None and not self.couples


class RecurrentLayer(NamedTuple):
    """One direction's operands, as the core's layers take them, but with padded sequences."""

    gates: Value  # [sequences, steps, blocks * size]
    weights: Value
    first: list[Value]
    extra: Value | None  # GRU's inner bias, or LSTM's peepholes


def read_cells(node: NodeReader, kind: str, directions: int) -> list[Cell]:
    each = len(_DEFAULTS[kind])
    names = node.attr("activations") or _DEFAULTS[kind] * directions
    if len(names) < each * directions or any(n.lower() not in PARAMETERS for n in names):
        raise node.unsupported("activations")
    given = [iter(node.attr(f"activation_{name}", ())) for name in ("alpha", "beta")]
    functions = [
        GateFunction(name, tuple(map(next, given, PARAMETERS[name])))
        for name in map(str.lower, names)
    ]
    clip, couples = node.attr("clip"), bool(node.attr("input_forget", 0))
    starts = range(0, each * directions, each)
    return [Cell(kind, functions[start : start + each], clip, couples) for start in starts]


def walk_in_loop(
    g: FlowBuilder, cell: Cell, layer: RecurrentLayer, lengths: Value | None, reverse: bool
) -> list[Value]:
    """Every step's hidden state as [sequences, steps, size], then the last states."""
    steps = g.scalar(g.dim(layer.gates, 1))

    def iterate(index: Value, *states: Value) -> list[Value]:
        step = g.sub(g.sub(steps, 1), index) if reverse else index
        following = _step(g, cell, layer, g.gather(layer.gates, step, 1), *states)
        if lengths is None:
            return [*following, following[0]]
        is_going = g.unsqueeze(g.apply("less", step, lengths), [1])
        held = map(partial(g.where, is_going), following, states)
        return [*held, g.where(is_going, following[0], 0)]

    *lasts, history = g.count_up(steps, layer.first, iterate)
    hidden = g.transpose(g.stacked(history), (1, 0, 2))
    return [g.slice(hidden, [1], [-1], [-END], [-1]) if reverse else hidden, *lasts]


def _step(
    g: Builder, cell: Cell, layer: RecurrentLayer, x: Value, h: Value, *c: Value
) -> list[Value]:
    size = g.dim(layer.weights, 0)

    def block(joined: Value, index: int) -> Value:
        return g.narrow(joined, 1, g.mul(size, index), g.mul(size, index + 1))

    def activated(which: int, z: Value) -> Value:
        z = z if cell.clip is None else g.apply("clip", z, parameters=(-cell.clip, cell.clip))
        return cell.functions[which].of(g, z)

    def peeped(index: int, state: Value) -> Value:
        gate = block(z, index + 1)
        return (
            g.add(gate, g.mul(state, g.narrow(layer.extra, 0, index, index + 1)))
            if layer.extra
            else gate
        )

    recalled = g.matmul(h, layer.weights)
    z = g.add(x, recalled)
    if cell.kind == "RNN":
        return [activated(0, z)]
    if cell.kind == "GRU":
        update, reset = activated(0, block(z, 0)), activated(0, block(z, 1))
        if layer.extra:
            memory = g.mul(reset, g.add(block(recalled, 2), layer.extra))
        else:
            memory = g.matmul(g.mul(reset, h), block(layer.weights, 2))
        candidate = activated(1, g.add(block(x, 2), memory))
        return [g.add(candidate, g.mul(update, g.sub(h, candidate)))]
    admit = activated(0, peeped(0, c[0]))
    keep = g.sub(1, admit) if cell.couples else activated(0, peeped(1, c[0]))
    state = g.add(g.mul(keep, c[0]), g.mul(admit, activated(1, block(z, 0))))
    return [g.mul(activated(0, peeped(2, state)), cell.functions[2].of(g, state)), state]
