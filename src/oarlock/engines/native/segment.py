"""Plans a run of nodes for the shapes that come in."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oarlock.core.graph import Node, Value
from oarlock.core.interpreter import evaluate
from oarlock.core.ops.shape import ShapeOf
from oarlock.core.ops.slicing import Concat
from oarlock.core.types import INT64, Array, DType, TensorType
from oarlock.engines.native.codegen.code import ARENA, FIRST_EXTERNAL
from oarlock.engines.native.codegen.target import Target
from oarlock.engines.native.kernels.elementwise import repacked
from oarlock.engines.native.plan.launches import Launches
from oarlock.engines.native.plan.plan import Fresh, Plan
from oarlock.engines.native.plan.views import Buffer, Sizes, View, inverse
from oarlock.engines.native.planners.node import NodePlanner
from oarlock.engines.native.stages import known_operands
from oarlock.errors import OperandError


class _Place(NamedTuple):
    """Where a value lies in a concat, when that is the same for every run."""

    whole: Value
    axis: int
    start: int
    total: int


class _Held(NamedTuple):
    type: TensorType
    view: View | None


def _held(array: Array) -> _Held:
    array = np.require(array, requirements="A")
    return _Held(TensorType.of(array), View.of(array))


class Segment:
    """`inputs` are read from earlier stages. The plan depends on the contents of `known` ones."""

    def __init__(
        self,
        nodes: list[Node],
        planned: set[Node],
        outputs: list[Value],
        row_major: set[Value],
        target: Target,
        threads: int,
    ) -> None:
        self.nodes, self.outputs = nodes, outputs
        self._row_major, self._target, self._threads = row_major, target, threads
        self._planners: list[NodePlanner | None] = []
        self._constants: dict[Value, _Held] = {}
        self.known: set[Value] = set()
        for node in nodes:
            if node not in planned:
                self.known.update(known_operands(node) or ())
            elif not isinstance(node.op, ShapeOf):
                self.known.update(node.inputs)
            self._planners.append(None if node in planned else NodePlanner(node, target))
            self._keep_constants(node, self._planners[-1])
        own = {value for node in nodes for value in node.outputs}
        read = dict.fromkeys(value for node in nodes for value in node.inputs)
        self.inputs = [value for value in read if value not in own and value not in self._constants]
        self.known.intersection_update(self.inputs)
        self._places = _concat_places([node for node in nodes if node not in planned])

    def _keep_constants(self, node: Node, planner: NodePlanner | None) -> None:
        for index, value in enumerate(node.inputs):
            if value.constant is None:
                continue
            if planner and index not in planner.needed:  # It has been packed: let it go.
                value = node.inputs[index] = Value(TensorType(value.dtype, value.shape))
                self._constants[value] = _Held(value.type, None)
            elif value not in self._constants:
                self._constants[value] = _held(np.require(value.constant, requirements="O"))

    def plan(self, arrays: Sequence[Array], describe: bool = False) -> Plan:
        p = Launches(self._target, self._threads)
        held = dict(self._constants)
        for slot, (value, array) in enumerate(zip(self.inputs, arrays), FIRST_EXTERNAL):
            if value in self.known:
                held[value] = _held(array.copy())
            else:
                view = View.of(array, Buffer(0, slot))
                held[value] = _Held(TensorType(view.dtype, view.shape), view)
        wholes: dict[Value, View] = {}
        facts = {}
        for p.node, (node, planner) in enumerate(zip(self.nodes, self._planners)):
            types, views = zip(*[held[value] for value in node.inputs]) if node.inputs else ((), ())
            if planner is None:
                held.update(zip(node.outputs, map(_held, _work_out(node, types))))
                continue
            allocator = partial(self._allocate, p, wholes, node.output)
            try:
                results = planner.plan(p, allocator, types, views)
            except OperandError as error:
                raise OperandError(f"{node.describe()}: {error}") from None
            for value, view in zip(node.outputs, results):
                held[value] = _Held(TensorType(view.dtype, view.shape), view)
            if describe:
                facts[p.node] = results[0].shape, node.op.flops(types, held[node.output].type)
        plan = Plan(p, self._deliver(p, held))
        plan.facts = facts
        return plan

    def _allocate(
        self,
        p: Launches,
        wholes: dict[Value, View],
        value: Value,
        shape: Sizes,
        order: Sequence[int],
        dtype: DType,
    ) -> View:
        """Room for a value: its slice of a concat if it has one and the layouts agree."""

        def suits(view: View) -> bool:
            return view.shape == shape and (not shape or view.strides[order[-1]] == 1)

        if value in wholes and wholes[value].shape == shape:
            return wholes[value]
        if place := self._places.get(value):
            if place.whole not in wholes:
                full = (*shape[: place.axis], place.total, *shape[place.axis + 1 :])
                wholes[place.whole] = self._allocate(p, wholes, place.whole, full, order, dtype)
            part = wholes[place.whole].narrowed(place.axis, place.start, shape[place.axis])
            if suits(part):
                return part
        return p.allocate(shape, order, dtype)

    def _deliver(self, p: Launches, held: dict[Value, _Held]) -> list[Fresh | Array]:
        """Have each output written to an array of its own, outside the arena."""
        results: list[Fresh | Array] = []
        slot = FIRST_EXTERNAL + len(self.inputs)
        for value in self.outputs:
            known, view = held[value]
            assert view is not None
            if known.constant is not None:
                results.append(np.broadcast_to(known.constant, view.shape))  # a read-only view
                continue
            rows = list(range(len(view.shape)))
            order = rows if value in self._row_major or view.is_packed(rows) else view.layout()
            fills = view.offset == 0 and view.size * view.dtype.itemsize == view.buffer.nbytes
            if not (view.buffer.slot == ARENA and fills and view.is_packed(order)):
                view = repacked(p, view, order)
            view.buffer.slot = slot
            slot += 1
            axes = None if order == rows else inverse(order)
            results.append(Fresh(view.transposed(order).shape, view.dtype, axes))
        return results


def _work_out(node: Node, types: Sequence[TensorType]) -> list[Any]:
    if isinstance(node.op, ShapeOf):
        return [np.array(types[0].dims, INT64)]
    return evaluate(node, [known.constant for known in types])


def _concat_places(nodes: Sequence[Node]) -> dict[Value, _Place]:
    places: dict[Value, _Place] = {}
    depths: dict[Value, int] = {}
    for node in reversed(nodes):
        if not isinstance(node.op, Concat):
            continue
        axis = node.op.axis % node.output.rank
        total, start = node.output.shape[axis], 0
        depth = depths.get(node.output, 0) + 1
        for part in node.inputs if total is not None and depth < 8 else ():
            if part not in places:
                places[part], depths[part] = _Place(node.output, axis, start, total or 0), depth
            start += part.shape[axis] or 0
    return places
