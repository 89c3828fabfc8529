"""The ONNX export's passes, in order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from oarlock.core.graph import Graph
from oarlock.core.types import Shape
from oarlock.errors import InputError, UnsupportedError
from oarlock.passes import simplify
from oarlock.writers.onnx.branches import join_branches
from oarlock.writers.onnx.builder import OnnxBuilder
from oarlock.writers.onnx.fusions import fuse, widen_lone_weights
from oarlock.writers.onnx.half import to_half
from oarlock.writers.onnx.packed_lists import pack_lists
from oarlock.writers.onnx.proto import to_proto
from oarlock.writers.onnx.registry import LOWEST_OPSET
from oarlock.writers.onnx.rewrites import prepare
from oarlock.writers.onnx.signatures import NEWEST_OPSET
from oarlock.writers.onnx.tidy import compute_empty_constants, remove_dead_nodes, sink_slices, tidy

DEFAULT_OPSET = 17


@dataclass(frozen=True)
class Exported:
    model: onnx.ModelProto
    opset: int
    raised: str  # why the opset is above the one asked for, if it is
    caveats: tuple[str, ...]

    @property
    def notices(self) -> tuple[str, ...]:
        return (self.raised, *self.caveats) if self.raised else self.caveats


def export_graph(
    graph: Graph,
    output_names: Sequence[str],
    opset: int = DEFAULT_OPSET,
    *,
    strict_opset: bool = False,
    fp16: bool = False,
    declared_dims: Sequence[Shape | None] = (),
    portable: bool = True,
) -> Exported:
    """`declared_dims` serve for outputs whose rank is unknown.

    Unless `portable`, the model is for ONNX Runtime alone, in forms that others get wrong.
    """
    if not isinstance(opset, int | np.integer) or not LOWEST_OPSET <= opset <= NEWEST_OPSET:
        raise InputError(f"the opset must be from {LOWEST_OPSET} to {NEWEST_OPSET}, got {opset!r}")
    graph = graph.copy()
    simplify(graph)
    join_branches(graph)
    if portable:
        pack_lists(graph)
    prepare(graph)
    g, needs = _map_at_lowest(graph, int(opset), portable)
    raised = ""
    if needs:
        listed = ", ".join(f"{name} needs {needs[name]}" for name in sorted(needs))
        if strict_opset:
            raise UnsupportedError(f"opset {opset} is too low: {listed}")
        raised = f"using opset {g.opset} instead of {opset}: {listed}"
    dims = [x.type.dims for x in g.graph.outputs]
    for index, declared in enumerate(declared_dims):
        if dims[index] is None and declared is not None:
            dims[index] = (None,) * len(declared)
    tidy(g.graph)
    fuse(g.graph)
    widen_lone_weights(g.graph)
    if fp16:
        to_half(g.graph, g.opset)
    tidy(g.graph)
    sink_slices(g.graph)
    if g.opset >= 8:
        compute_empty_constants(g.graph)
    remove_dead_nodes(g.graph)
    model = to_proto(g.graph, g.opset, output_names, dims)
    return Exported(model, g.opset, raised, tuple(g.notices))


def _map_at_lowest(graph: Graph, opset: int, portable: bool) -> tuple[OnnxBuilder, dict[str, int]]:
    needs: dict[str, int] = {}
    while True:
        g = OnnxBuilder(opset, portable)
        g.model_inputs += graph.inputs
        g.graph.outputs = g.inline(graph, graph.inputs)
        if not g.needs:
            return g, needs
        needs |= g.needs
        opset = min(g.needs.values())  # An op may turn out to need still more.
