"""Chooses the tensors to store in bfloat16 or int16, because the next GEMM takes that dtype.

Any choice gives a correct plan, since kernels convert as they load and store.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from oarlock.core.graph import Node, Value
from oarlock.core.op import Op
from oarlock.core.ops.conv import Conv, ConvTranspose
from oarlock.core.ops.elementwise import Elementwise
from oarlock.core.ops.fused import Fused
from oarlock.core.ops.linear import Linear
from oarlock.core.ops.matmul import MatMul
from oarlock.core.ops.pool import AdaptivePool, Pool
from oarlock.core.ops.reduction import Reduce
from oarlock.core.ops.resize import Resize
from oarlock.core.ops.shape import Reshape, Squeeze, Transpose, Unsqueeze
from oarlock.core.ops.slicing import Concat, Slice
from oarlock.core.types import BFLOAT16, FLOAT32, DType
from oarlock.engines.native.base.dtypes import BYTES, INT16
from oarlock.engines.native.selection.node import NodeLauncher
from oarlock.passes.upsampling import ExpectSize

# These keep a small relative error small. A floor or a comparison does not, nor an exponential.
_SMOOTH = {"add", "mul", "neg", "max", "min", "clip", "relu", "leaky_relu", "prelu", "elu", "tanh"}
_SMOOTH |= {"sigmoid", "hard_sigmoid", "hard_swish", "gelu", "gelu_tanh", "softplus"}
_LAYERS = (Conv, ConvTranspose, Linear, MatMul)
_MOVES = (Reshape, Squeeze, Unsqueeze, Transpose, Slice, Concat, ExpectSize)
_Role = Literal["rounds", "moves", "mixes", "tolerates", "needs all"]


class _Reading(NamedTuple):
    """One use of a tensor, by how it treats the tensor's precision.

    It "rounds" to bfloat16 anyway, only "moves" elements, "mixes" them smoothly, "tolerates"
    rounding by averaging over many, or "needs all" of float32.
    """

    role: _Role
    result: Value


def storage_dtypes(
    launchers: Mapping[Node, NodeLauncher], outputs: Sequence[Value]
) -> dict[Value, DType]:
    """`launchers` are in the order of their nodes, and `outputs` leave the segment."""
    wanted = {each.anchor.multiplies_as for each in launchers.values() if each.anchor}
    storage: dict[Value, DType] = {}
    if BFLOAT16 in wanted:
        storage |= dict.fromkeys(_in_bfloat16(launchers, set(outputs)), BFLOAT16)
    if INT16 in wanted:
        storage |= dict.fromkeys(_in_int16(launchers) - set(outputs), INT16)
    return storage


def _in_int16(launchers: Mapping[Node, NodeLauncher]) -> set[Value]:
    """The 8-bit results of epilogues that every reader would otherwise widen to int16."""
    made = {node.output for node in launchers if isinstance(node.op, Fused)}
    for node, launcher in launchers.items():
        widens = launcher.anchor and launcher.anchor.multiplies_as == INT16
        made.difference_update(node.inputs[n] for n in launcher.epilogue_places)
        made.difference_update(node.inputs[n] for n in launcher.anchor_places if not widens)
    return {value for value in made if value.dtype in BYTES}


def _in_bfloat16(launchers: Mapping[Node, NodeLauncher], leaving: set[Value]) -> set[Value]:
    """The tensors that feed a bfloat16 GEMM, unless another reader needs float32.

    So logits, coordinates and the segment's outputs stay in float32.
    """
    readings: dict[Value, list[_Reading]] = defaultdict(list)
    from_layers: set[Value] = set()  # a layer's activations, perhaps moved or mixed
    for node, launcher in launchers.items():
        for value, reading in _readings(node, launcher):
            readings[value].append(reading)
            if reading.role in ("moves", "mixes") and value in from_layers:
                from_layers.add(node.output)
        if isinstance(_anchor_op(node), _LAYERS):
            from_layers.add(node.output)

    narrow: set[Value] = set()
    for node, launcher in reversed(list(launchers.items())):
        value, own = node.output, readings[node.output]
        can_store = launcher.anchor is None or launcher.anchor.takes_bfloat16
        if value.dtype != FLOAT32 or value in leaving or not can_store:
            continue
        is_rounded = any(
            r.role == "rounds" or (r.role == "moves" and r.result in narrow) for r in own
        )
        passes_on = [r.result in narrow for r in own if r.role in ("moves", "mixes")]
        if any(
            r.role == "needs all" or (r.role == "moves" and r.result not in narrow) for r in own
        ):
            continue
        if is_rounded or (value in from_layers and passes_on and all(passes_on)):
            narrow.add(value)
    return narrow


def _anchor_op(node: Node) -> Op:
    return node.op.parts[0].op if isinstance(node.op, Fused) else node.op


def _readings(node: Node, launcher: NodeLauncher) -> Iterator[tuple[Value, _Reading]]:
    op, anchor = _anchor_op(node), launcher.anchor
    expression = node.op.parts[anchor is not None :] if isinstance(node.op, Fused) else ()
    is_smooth = all(
        isinstance(part.op, Elementwise) and part.op.function in _SMOOTH for part in expression
    )
    averages = (isinstance(op, Reduce) and op.kind == "mean") or isinstance(op, AdaptivePool)
    for place in launcher.anchor_places:
        role: _Role = "needs all"
        if anchor and anchor.multiplies_as == BFLOAT16:
            role = "rounds"
        elif isinstance(op, _MOVES):
            role = "moves"
        elif isinstance(op, Pool | Resize) and is_smooth:
            role = "mixes"
        elif averages or isinstance(op, Conv | ConvTranspose):
            role = "tolerates"
        yield node.inputs[place], _Reading(role, node.output)
    for place in launcher.epilogue_places:
        value = node.inputs[place]
        # A tensor that is broadcast is small, so there is nothing to gain.
        is_whole = [n == 1 for n in value.shape] == [n == 1 for n in node.output.shape]
        yield value, _Reading("mixes" if is_smooth and is_whole else "needs all", node.output)
