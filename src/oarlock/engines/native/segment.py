"""Plans a run of nodes for the shapes that come in."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from oarlock.core.collector import collector_paused
from oarlock.core.graph import Node, Value
from oarlock.core.ops.shape import ShapeOf
from oarlock.core.ops.slicing import Concat
from oarlock.core.types import Array, DType, TensorType
from oarlock.engines.native.codegen.code import ARENA, FIRST_EXTERNAL
from oarlock.engines.native.context import Context
from oarlock.engines.native.kernels.elementwise import repacked
from oarlock.engines.native.plan.held import Held, held_array, held_view, pinned, work_out
from oarlock.engines.native.plan.launches import Launches
from oarlock.engines.native.plan.plan import Fresh, Template
from oarlock.engines.native.plan.views import Buffer, Sizes, View, inverse
from oarlock.engines.native.planners.node import NodePlanner
from oarlock.engines.native.stages import known_operands
from oarlock.errors import NAMED_ERRORS, error_at


class _Place(NamedTuple):
    """Where a value lies in a concat, when that is the same for every run."""

    whole: Value
    axis: int
    start: int
    total: int


class Segment:
    """`inputs` are read from earlier stages. The plan depends on the contents of `known` ones."""

    def __init__(self, nodes: list[Node], outputs: list[Value], context: Context) -> None:
        self.nodes, self.outputs = nodes, outputs
        self._final, self._gathered, planned = context.final, context.gathered, context.planned
        self._target, self._threads = context.target, context.threads
        self._planners: list[NodePlanner | None] = []
        self._constants: dict[Value, Held] = {}
        self.known: set[Value] = set()
        self._for_planners: dict[Node, set[Value]] = {}  # operands that no kernel reads
        for node in nodes:
            if node not in planned:
                read = Counter(known_operands(node))
                self.known.update(read)
                self._for_planners[node] = {v for v, n in read.items() if node.inputs.count(v) == n}
            elif not isinstance(node.op, ShapeOf):
                self.known.update(node.inputs)
            self._planners.append(None if node in planned else NodePlanner(node, context.anchors))
            self._keep_constants(node, self._planners[-1])
        self._makers = own = {v: index for index, node in enumerate(nodes) for v in node.outputs}
        used = dict.fromkeys(value for node in nodes for value in node.inputs)
        self.inputs = [value for value in used if value not in own and value not in self._constants]
        self.known.intersection_update(self.inputs)
        self._places = _concat_places([node for node in nodes if node not in planned])

    def _keep_constants(self, node: Node, planner: NodePlanner | None) -> None:
        for index, value in enumerate(node.inputs):
            if value.constant is None:
                continue
            if planner and index not in planner.needed:  # It has been packed: let it go.
                value = node.inputs[index] = Value(TensorType(value.dtype, value.shape))
                self._constants[value] = Held(value.type, None)
            elif value not in self._constants:
                self._constants[value] = held_array(np.require(value.constant, requirements="O"))

    @collector_paused()
    def template(self, arrays: Sequence[Array], sizes: Sequence[int], describe: bool) -> Template:
        """`sizes`, perhaps traced, are the shape and strides of each array that is not known."""
        p = Launches(self._target, self._threads)
        held, given = dict(self._constants), iter(sizes)
        for slot, (value, array) in enumerate(zip(self.inputs, arrays), FIRST_EXTERNAL):
            if value in self.known:
                held[value] = held_array(array.copy())
            else:
                shape, strides = (tuple(islice(given, array.ndim)) for _ in range(2))
                strides = tuple(stride // array.itemsize for stride in strides)
                held[value] = held_view(View(Buffer(0, slot), array.dtype, shape, strides))
        wholes: dict[Value, View] = {}
        facts = {}
        for p.node, (node, planner) in enumerate(zip(self.nodes, self._planners)):
            operands = [held[value] for value in node.inputs]
            if planner is None:
                held.update(zip(node.outputs, work_out(node, operands)))
                continue
            for index, value in enumerate(node.inputs):
                if value not in self._for_planners[node]:
                    operands[index] = pinned(operands[index])
            types, views = zip(*operands)
            allocator = partial(self._allocate, p, wholes, node.output)
            try:
                results = planner.plan(p, allocator, types, views)
            except NAMED_ERRORS as error:
                raise error_at(node.describe(), error) from error
            held.update(zip(node.outputs, map(held_view, results)))
            if describe:
                facts[p.node] = results[0].shape, node.op.flops(types, held[node.output].type)
        return Template(p, self._deliver(p, held), facts)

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
        return p.allocate(shape, () if value in self._gathered else order, dtype)

    def _deliver(self, p: Launches, held: dict[Value, Held]) -> list[Fresh | Array]:
        """Have each output written to an array of its own, outside the arena."""
        results: list[Fresh | Array] = []
        slot = FIRST_EXTERNAL + len(self.inputs)
        for value in self.outputs:
            known, view = pinned(held[value])
            assert view is not None
            if known.constant is not None:
                results.append(np.broadcast_to(known.constant, view.shape))  # a read-only view
                continue
            p.node = self._makers[value]
            rows = list(range(len(view.shape)))
            order = rows if value in self._final or view.is_packed(rows) else view.layout()
            fills = view.offset == 0 and view.size * view.dtype.itemsize == view.buffer.nbytes
            if not (view.buffer.slot == ARENA and fills and view.is_packed(order)):
                view = repacked(p, view, order)
            view.buffer.slot = slot
            slot += 1
            axes = None if order == rows else inverse(order)
            results.append(
                Fresh(view.transposed(order).shape, view.dtype, axes, value in self._final)
            )
        return results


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
