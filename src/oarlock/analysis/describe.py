"""A model's inputs, outputs, ops, size and FLOPs, found without running it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from oarlock.core.graph import Graph, Node
from oarlock.core.op import Op
from oarlock.core.types import Shape, TensorType
from oarlock.errors import InputError, OarlockError
from oarlock.formats.checkpoint import Checkpoint
from oarlock.formats.program import Port, Variable
from oarlock.formats.read import AnyProgram
from oarlock.frontends.common.bfloat16 import core_dtype
from oarlock.frontends.programs import count_unsupported, lower_program

Dims = tuple[int, ...]  # -1 is an unknown size


@dataclass(frozen=True)
class PortDescription:
    name: str
    dtype: str | None
    dims: Dims | None
    lod_level: int


@dataclass(frozen=True)
class Description:
    format: str
    version: str | None  # the release that wrote the file
    inputs: list[PortDescription]
    outputs: list[PortDescription]
    ops: dict[str, int]
    unsupported_ops: dict[str, int]
    parameters: int | None  # None if the weights cannot be read and their sizes are not declared
    weight_bytes: int | None
    flops: int | None  # of convolutions and GEMMs; None if a size or a path is unknown
    flops_shapes: dict[str, Dims]  # the input dims that `flops` is for
    problem: str | None  # why the model cannot run


def describe(program: AnyProgram, shapes: Mapping[str, Dims] | None = None) -> Description:
    """Describe any program that could be read, at the input dims in `shapes` if there are any."""
    return _describe(program, shapes or {}, {})


def _describe(
    program: AnyProgram, shapes: Mapping[str, Dims], fixed: Mapping[str, Shape]
) -> Description:
    """`fixed` holds the dims of the inputs that stand for unread weights."""
    assumed = assumed_dims(program, shapes)
    inputs = [_declared(port) for port in program.inputs]
    outputs = [_declared(port) for port in program.outputs]
    flops, problem, counts = None, None, Counter(program.op_types())
    try:
        graph = lower_program(program, fixed).graph
    except OarlockError as error:
        problem = str(error)
    else:
        if isinstance(program, Checkpoint):  # Its files hold no ops.
            counts.update(node.op.name for node in graph.walk())
        sized = _lower_at(program, assumed, must_fit=bool(shapes))
        flops = None if sized is None else flops_of(sized.nodes)
        if sized is not None and shapes:
            graph = sized
            inputs = [_sized(port, assumed.get(port.name)) for port in inputs]
        outputs = [_inferred(p, v.type, bool(shapes)) for p, v in zip(outputs, graph.outputs)]
    return Description(
        format=program.format,
        version=program.producer,
        inputs=inputs,
        outputs=outputs,
        ops=dict(counts.most_common()),
        unsupported_ops=dict(count_unsupported(program).most_common()),
        parameters=sum(weight.size for weight in program.weights.values()),
        weight_bytes=sum(weight.nbytes for weight in program.weights.values()),
        flops=flops,
        flops_shapes={} if flops is None else assumed,
        problem=problem,
    )


def describe_outline(
    program: AnyProgram, weights: Sequence[Variable], problem: str, shapes: Mapping[str, Dims]
) -> Description:
    """Describe a program whose `weights` could not be read, by their declarations."""
    stored = {weight.name: weight for weight in weights}
    sizes = {n: w.dims for n, w in stored.items() if w.dims is not None and -1 not in w.dims}
    dtypes = {n: w.dtype for n, w in stored.items() if w.dtype is not None}
    # As inputs they have a shape and no values, so nothing is worked out from made-up numbers.
    ports = [Port(n, replace(stored[n], dtype=core_dtype(dtype))) for n, dtype in dtypes.items()]
    found = _describe(replace(program, inputs=program.inputs + ports), shapes, sizes)
    counts = {name: math.prod(dims) for name, dims in sizes.items()}
    is_whole = len(sizes) == len(dtypes) == len(stored)
    unread_bytes = sum(counts[name] * dtypes[name].itemsize for name in stored) if is_whole else 0
    return replace(
        found,
        inputs=found.inputs[: len(program.inputs)],
        parameters=(found.parameters or 0) + sum(counts.values()) if is_whole else None,
        weight_bytes=(found.weight_bytes or 0) + unread_bytes if is_whole else None,
        flops_shapes={name: d for name, d in found.flops_shapes.items() if name not in stored},
        problem=problem,
    )


def count_flops(program: AnyProgram, shapes: Mapping[str, Dims]) -> int | None:
    graph = _lower_at(program, shapes, must_fit=False)
    return None if graph is None else flops_of(graph.nodes)


def assumed_dims(program: AnyProgram, shapes: Mapping[str, Dims]) -> dict[str, Dims]:
    """`shapes`, and for the other inputs what they declare, with a dynamic batch size as 1."""
    declared = {port.name: port.variable.dims for port in program.inputs if port.variable.dims}
    for name, dims in declared.items():
        if len(given := shapes.get(name, dims)) != len(dims):
            raise InputError(f"input {name} has dims {list(dims)}, got {list(given)}")
    return {**{name: _one_sample(dims) for name, dims in declared.items()}, **shapes}


def as_shapes(shapes: Mapping[str, Dims]) -> dict[str, Shape]:
    return {name: tuple(None if n < 0 else n for n in dims) for name, dims in shapes.items()}


def as_dims(shape: Shape) -> Dims:
    return tuple(-1 if n is None else n for n in shape)


def _declared(port: Port) -> PortDescription:
    variable = port.variable
    dtype = None if variable.dtype is None else variable.dtype.name
    return PortDescription(port.name, dtype, variable.dims, variable.lod_level or 0)


def _sized(port: PortDescription, dims: Dims | None) -> PortDescription:
    return PortDescription(port.name, port.dtype, dims, port.lod_level)


def _inferred(port: PortDescription, found: TensorType, sized: bool) -> PortDescription:
    dims = port.dims
    if found.dims is not None and (sized or dims is None):
        dims = as_dims(found.dims)
    return PortDescription(port.name, found.dtype.name, dims, port.lod_level)


def _one_sample(dims: Dims) -> Dims:
    return (1, *dims[1:]) if dims[0] < 0 else dims


def _lower_at(program: AnyProgram, shapes: Mapping[str, Dims], must_fit: bool) -> Graph | None:
    try:
        return lower_program(program, as_shapes(shapes)).graph
    except OarlockError as error:
        if must_fit:
            raise InputError(f"the model does not take those shapes: {error}") from None
        return None  # declared dims are only hints


def flops_of(nodes: Sequence[Node]) -> int | None:
    total = 0
    for node in nodes:
        # How often a branch or a loop's body runs depends on the data.
        if any(flops_of(region.nodes) != 0 for region in node.regions):
            return None
        if type(node.op).flops is Op.flops:
            continue
        if any(value.type.size is None for value in (*node.inputs, node.output)):
            return None
        total += node.op.flops([value.type for value in node.inputs], node.output.type)
    return total
