"""How a model's ragged inputs and outputs map to a graph's plain ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from oarlock.core.graph import Graph, Value
from oarlock.core.liveness import needed_by, prune
from oarlock.core.types import INT64, Array
from oarlock.errors import InputError
from oarlock.frontends.common.lod_value import LodValue

Lod = Sequence[Any]  # levels of offsets, outermost first; empty for a plain array


def offsets_name(name: str, level: int, depth: int) -> str:
    """`x.lod` indexes the rows of x, `x.lod1` indexes `x.lod`, and so on outward."""
    return f"{name}.lod{depth - 1 - level or ''}"


class InputOffsets(NamedTuple):
    """A graph input that holds one level of a model input's LoD."""

    input: int
    level: int
    depth: int
    required: bool  # False if it reaches nothing but the offsets of outputs


class OutputLod(NamedTuple):
    """Where a model output's LoD comes from."""

    levels: tuple[int, ...] = ()  # positions among the graph's outputs
    inputs: tuple[int, ...] = ()  # the model inputs whose LoD those are computed from
    copies: int | None = None  # the model input whose LoD, of any depth, it shares


@dataclass(frozen=True)
class Lowered:
    """A graph that takes the model's inputs, then offsets; and gives its outputs, then offsets."""

    graph: Graph
    input_names: tuple[str, ...]  # one for each graph input
    output_names: tuple[str, ...]  # one for each graph output
    offsets: tuple[InputOffsets, ...]
    output_lods: tuple[OutputLod, ...]  # one for each model output
    has_fixed_sizes: bool = False  # whether the sizes that the inputs declare must be kept to
    # The defaults of inputs that the model does not list. They are fed after the others.
    optional_inputs: Mapping[str, Array] = field(default_factory=dict)

    def feed(self, arrays: Sequence[Array], lods: Sequence[Lod]) -> list[Array]:
        """The graph's inputs, from the model's. The caller has checked that each LoD is valid."""
        fed = list(arrays)
        for index, level, depth, required in self.offsets:
            lod = lods[index]
            if len(lod) == depth:
                fed.append(np.asarray(lod[level], INT64))
            elif len(lod) or required:
                came = f"{len(lod)}" if len(lod) else "a plain array"
                raise InputError(
                    f"input {self.input_names[index]} is ragged: expected a LoDTensor "
                    f"with {depth} level{'s' * (depth > 1)} of offsets, got {came}"
                )
            else:
                fed.append(np.array([0, len(arrays[index]) if level == depth - 1 else 1], INT64))
        return fed

    def collect(self, results: Sequence[Any], lods: Sequence[Lod]) -> list[tuple[Any, Lod]]:
        """Each model output with its LoD, from the graph's outputs and the inputs' LoD."""

        def lod_of(result: Any, source: OutputLod) -> Lod:
            if source.copies is not None:
                lod = lods[source.copies]
            elif source.levels and all(len(lods[index]) for index in source.inputs):
                lod = [results[position] for position in source.levels if len(results[position])]
            else:
                return ()
            # Ops such as reshape keep a LoD only in the runs where they keep the rows.
            # One of only empty sequences stays: ctc_align gives it beside a row of -1.
            return lod if len(lod) and lod[-1][-1] in (0, *result.shape[:1]) else ()

        return [(x, lod_of(x, source)) for x, source in zip(results, self.output_lods)]


def close(
    graph: Graph, inputs: dict[str, LodValue], outputs: list[tuple[str, LodValue]]
) -> Lowered:
    """Set the graph's inputs and outputs, with only the LoD offsets that it needs, and prune it."""
    names = list(inputs)
    owner = {level: index for index, fed in enumerate(inputs.values()) for level in fed.lod}
    graph.outputs = [tensor.value for _, tensor in outputs]
    computed = [level for _, tensor in outputs if not tensor.origin for level in tensor.lod]
    required = needed_by(graph, graph.outputs) if owner else set()
    used = required | needed_by(graph, computed) if owner else set()
    # A LoD is given whole or not at all.
    taken = {owner[level] for level in used.intersection(owner)}
    vital = {owner[level] for level in required.intersection(owner)}

    graph.inputs = [tensor.value for tensor in inputs.values()]
    offsets: list[InputOffsets] = []
    for index in sorted(taken):
        lod = inputs[names[index]].lod
        graph.inputs += lod
        offsets += [InputOffsets(index, n, len(lod), index in vital) for n in range(len(lod))]

    output_names = [name for name, _ in outputs]
    output_lods: list[OutputLod] = []
    for name, tensor in outputs:
        copies = names.index(tensor.origin) if tensor.origin else None
        levels: tuple[Value, ...] = tensor.lod if copies is None or copies in taken else ()
        positions = tuple(range(len(graph.outputs), len(graph.outputs) + len(levels)))
        graph.outputs += levels
        output_names += [offsets_name(name, n, len(levels)) for n in range(len(levels))]
        sources = needed_by(graph, levels).intersection(owner) if levels else ()
        output_lods.append(OutputLod(positions, tuple(sorted({owner[v] for v in sources})), copies))
    prune(graph)
    input_names = tuple(value.name for value in graph.inputs)
    return Lowered(graph, input_names, tuple(output_names), tuple(offsets), tuple(output_lods))
