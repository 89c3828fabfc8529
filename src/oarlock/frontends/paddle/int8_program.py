"""A Paddle model that was quantized in memory, and has no file format yet."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from oarlock.core.graph import Graph
from oarlock.core.types import Shape
from oarlock.formats.program import Program
from oarlock.frontends.common.boundary import Lowered
from oarlock.frontends.paddle.driver import lower
from oarlock.passes.constants import fold_constants
from oarlock.passes.qdq import Int8Layer, with_int8
from oarlock.passes.weighted_layers import WeightedLayer, weighted_layers


class LayerKey(NamedTuple):
    """Finds a layer again each time that its program is lowered."""

    op: str  # as `Operation.describe` gives it
    weight_shape: tuple[int, ...]
    repeat: int  # A fused op holds several layers, and Lite reuses names.


@dataclass(slots=True)
class Int8Program(Program):
    """The float program, with the int8 layers that replace its own in the core graph."""

    int8_layers: dict[LayerKey, Int8Layer] = field(default_factory=dict)


def lower_float(program: Program, input_shapes: Mapping[str, Shape] | None = None) -> Lowered:
    """Only constants are folded, so each layer keeps the weight that its op has in the file."""
    lowered = lower(program, input_shapes)
    fold_constants(lowered.graph)
    return lowered


def keyed_layers(graph: Graph) -> dict[LayerKey, WeightedLayer]:
    """The layers of `lower_float`'s graph that are outside branches and loops."""
    outermost, layers = set(graph.nodes), {}
    repeats: Counter[tuple[str, tuple[int, ...]]] = Counter()
    for layer in weighted_layers(graph):
        if layer.node in outermost:
            stem = layer.name, layer.weight.shape
            layers[LayerKey(*stem, repeats[stem])] = layer
            repeats[stem] += 1
    return layers


def lower_int8(program: Int8Program, input_shapes: Mapping[str, Shape] | None) -> Lowered:
    lowered, known = lower_float(program, input_shapes), program.int8_layers
    # Fixed shapes or earlier outputs may have removed some layers.
    layers = {x: known[key] for key, x in keyed_layers(lowered.graph).items() if key in known}
    return replace(lowered, graph=with_int8(lowered.graph, layers))
