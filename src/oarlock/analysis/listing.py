"""A model's ops in order, with their results, found without running it."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

from oarlock.analysis.describe import Dims, as_dims, as_shapes, assumed_dims, flops_of
from oarlock.core.graph import Node
from oarlock.core.types import TensorType
from oarlock.errors import InputError, OarlockError
from oarlock.formats.checkpoint import Checkpoint
from oarlock.formats.program import Variable
from oarlock.formats.read import AnyProgram
from oarlock.frontends.common.survey import Expansion
from oarlock.frontends.programs import count_unsupported, expansions
from oarlock.model.names import named_tensors, op_results, suggestions


@dataclass(frozen=True)
class ListedTensor:
    name: str
    dtype: str | None
    dims: Dims | None


@dataclass(frozen=True)
class ListedOp:
    number: int  # its place among the ops outside branches and loops, from 1
    type: str
    results: list[ListedTensor]
    flops: int | None
    supported: bool = True


@dataclass(frozen=True)
class Listing:
    shapes: dict[str, Dims]  # the input dims that the results' dims and the costs are for
    ops: list[ListedOp]
    problem: str | None = None  # why the model cannot run


def list_tensors(program: AnyProgram, shapes: Mapping[str, Dims]) -> Listing:
    assumed = {} if isinstance(program, Checkpoint) else assumed_dims(program, shapes)
    try:
        return Listing(assumed, _inferred_ops(program, expansions(program, as_shapes(assumed))))
    except OarlockError as error:
        misfit = str(error)
    try:
        unsized = expansions(program, {})
    except OarlockError as error:
        return list_declared(program, str(error))
    if shapes:
        raise InputError(f"the model does not take those shapes: {misfit}")
    return Listing({}, _inferred_ops(program, unsized))  # declared dims are only hints


def list_declared(program: AnyProgram, problem: str) -> Listing:
    """For a model that cannot run: the dtypes and shapes that its file declares."""
    known, unsupported = named_tensors(program), count_unsupported(program)
    ops = []
    for number, (op_type, names) in enumerate(op_results(program), start=1):
        results = [_declared(known[name]) for name in names if name in known]
        ops.append(ListedOp(number, op_type, results, None, op_type not in unsupported))
    return Listing({}, ops, problem)


def narrowed(listing: Listing, program: AnyProgram, texts: Sequence[str]) -> Listing:
    """Only the ops that have one of `texts` in their type or a result's name, in any case."""

    def has(op: ListedOp, text: str) -> bool:
        names = (op.type, *(result.name for result in op.results))
        return any(text.strip().casefold() in name.casefold() for name in names)

    for text in texts:
        if not any(has(op, text) for op in listing.ops):
            raise InputError(
                f"no op or tensor has {text!r} in its name{suggestions(program, text)}"
            )
    return replace(listing, ops=[op for op in listing.ops if any(has(op, text) for text in texts)])


def _inferred_ops(program: AnyProgram, found: Sequence[Expansion]) -> list[ListedOp]:
    known, written = named_tensors(program), op_results(program)
    writes = _writes_by_name(found, {name for _, names in written for name in names})
    ops = []
    for number, (op_type, names) in enumerate(written, start=1):
        # Results that only training needs are never written.
        own = {name: writes[name].popleft() for name in names if writes[name]}
        types = {name: write.results[name] for name, write in own.items() if name in known}
        results = [_inferred(name, held) for name, held in types.items() if not held.is_list]
        nodes = next((write.nodes for write in own.values()), [])
        ops.append(ListedOp(number, op_type, results, flops_of(nodes)))
    return ops


def _writes_by_name(
    found: Sequence[Expansion], in_file: Container[str]
) -> dict[str, deque[Expansion]]:
    """Some files reuse names. The parts of a fused op count towards the one with its result."""
    writes: dict[str, deque[Expansion]] = defaultdict(deque)
    nodes: list[Node] = []
    for expansion in found:
        nodes = nodes + expansion.nodes
        names = [name for name in expansion.results if name in in_file]
        for name in names:
            writes[name].append(replace(expansion, nodes=nodes))
        if names or not expansion.results:
            nodes = []
    return writes


def _inferred(name: str, found: TensorType) -> ListedTensor:
    return ListedTensor(name, found.dtype.name, None if found.dims is None else as_dims(found.dims))


def _declared(variable: Variable) -> ListedTensor:
    dtype = None if variable.dtype is None else variable.dtype.name
    return ListedTensor(variable.name, dtype, variable.dims)
