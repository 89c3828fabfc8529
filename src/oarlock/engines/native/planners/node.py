"""Plans one node: an op with kernels, an elementwise formula, or one fused after the other."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.interpreter import check_sizes, infer
from oarlock.core.op import Op
from oarlock.core.ops.fused import Fused, Step
from oarlock.core.types import Array, TensorType
from oarlock.engines.native.codegen.maths import can_emit
from oarlock.engines.native.codegen.target import Target
from oarlock.engines.native.kernels.elementwise import elementwise
from oarlock.engines.native.kernels.sink import Formula, Sink, plain
from oarlock.engines.native.plan.launches import Launches
from oarlock.engines.native.plan.views import Sizes, View
from oarlock.engines.native.planners.base import Allocator, Planner, Result, find_planner
from oarlock.passes.rewrite import count_uses


def is_elementwise(node: Node) -> bool:
    types = [value.type for value in node.inputs]
    ranked = all(x.dims is not None and not x.is_list for x in types)
    return ranked and can_emit(node.op, [x.dtype for x in types])


def planner_of(node: Node) -> type[Planner] | None:
    return find_planner(node.op, [value.type for value in node.inputs])


def _word(scalar: Array) -> int:
    return int.from_bytes(scalar.tobytes().ljust(8, b"\0"), "little", signed=True)


class Anchors:
    """Makes the planners of ops with kernels. Layers that share a weight share its packed form."""

    def __init__(self, graph: Graph, target: Target) -> None:
        self.target = target
        uses = count_uses(graph)
        self._shared = {value for value, n in uses.items() if n > 1 and value.constant is not None}
        self._made: dict[Hashable, Planner] = {}

    def planner(self, op: Op, operands: Sequence[Value]) -> Planner | None:
        types = [value.type for value in operands]
        if (kind := find_planner(op, types)) is None:
            return None
        key = op, *(None if value.constant is None else value for value in operands)
        planner = self._made.get(key) or kind(op, types, self.target)
        # A key keeps its weights alive, so only those that will be wanted again get one.
        if planner.packed and all(operands[place] in self._shared for place in planner.packed):
            self._made[key] = planner
        return planner


class NodePlanner:
    def __init__(self, node: Node, anchors: Anchors) -> None:
        types = [value.type for value in node.inputs]
        self.op, self.origin = node.op, node.describe()
        self._tensors: list[int] = []
        self._scalars: list[int] = []
        self._formula: Formula | None = None
        steps = (
            node.op.steps
            if isinstance(node.op, Fused)
            else (Step(node.op, tuple(range(len(types)))),)
        )
        self._first = first = steps[0]
        self._anchor = anchors.planner(first.op, [node.inputs[place] for place in first.operands])
        self._given: list[int] = []
        if self._anchor:
            self._given = [n for i, n in enumerate(first.operands) if i not in self._anchor.packed]
        if isinstance(node.op, Fused):
            self._take_formula(node, types, steps)
        self.needed = {*self._given, *self._tensors}  # operands that `plan` reads

    def _take_formula(self, node: Node, types: list[TensorType], steps: Sequence[Step]) -> None:
        anchored = self._anchor is not None
        chain = steps[anchored:]
        scalars = []
        for place in dict.fromkeys(n for step in chain for n in step.operands if n < len(types)):
            contents = types[place].constant
            if contents is not None and contents.size == 1:
                scalars.append(place)
                self._scalars.append(_word(contents))
            else:
                self._tensors.append(place)
        results = range(len(types), len(types) + len(steps))
        order = [*results[:anchored], *self._tensors, *scalars, *results[anchored:]]
        self._formula = Formula(
            node.output.dtype,
            anchored,
            tuple(types[place].dtype for place in self._tensors),
            tuple(types[place].dtype for place in scalars),
            tuple(Step(op, tuple(map(order.index, operands))) for op, operands in chain),
        )
        # An axis that is always 1 gets stride 0 even beside other 1s, so small images share code.
        self._fixed = [tuple(n == 1 for n in types[place].shape) for place in self._tensors]

    def plan(
        self, p: Launches, allocator: Allocator, types: Sequence[TensorType], views: Sequence[Any]
    ) -> Sequence[View]:
        if not isinstance(self.op, Fused) or self._formula is None:
            return self._plan_anchor(p, allocator, infer(self.op, types), types, views)
        known: list[Any] = self.op.types(types)
        check_sizes(self.op, known[len(types) :])
        shape: Sizes = known[-1].dims
        if 0 in shape:
            return [p.allocate(shape, (), known[-1].dtype)]
        tensors = [_fixed(views[n], fixed) for n, fixed in zip(self._tensors, self._fixed)]
        formula = self._formula
        if self._anchor:
            given = [views[place] for place in self._given]
            if known[len(types)].dims == shape and all(0 not in view.shape for view in given):
                result = Result(p, allocator, shape, formula, tensors, self._scalars)
                return [self._anchor.plan(p, result, *given)]
            tensors[:0] = self._plan_anchor(p, p.allocate, [known[len(types)]], types, views)
            formula = formula.unanchored()
        whole = (view for view in tensors if view.shape == shape and view.is_solid())
        model = next(whole, None)
        out = allocator(shape, model.layout() if model else range(len(shape)), formula.result)
        spread = [view.broadcast(shape) for view in tensors]
        elementwise(p, Sink(formula, [out, *spread], self._scalars))
        return [out]

    def _plan_anchor(
        self,
        p: Launches,
        allocator: Allocator,
        results: Sequence[Any],
        types: Sequence[TensorType],
        views: Sequence[Any],
    ) -> Sequence[View]:
        assert self._anchor is not None
        check_sizes(self._first.op, results)
        if not self._anchor.gives_empty and all(0 in result.dims for result in results):
            return [p.allocate(result.dims, (), result.dtype) for result in results]
        given = [views[place] for place in self._given]
        if not self._anchor.takes_empty and any(0 in view.shape for view in given[:1]):
            return _from_nothing(self._first.op, [types[n] for n in self._first.operands])
        result = Result(p, allocator, results[0].dims, plain(results[0].dtype))
        planned = self._anchor.plan(p, result, *given)
        return planned if isinstance(planned, tuple) else [planned]


def _fixed(view: View, fixed: Sequence[bool]) -> View:
    return view.restrided(view.shape, [0 if one else s for s, one in zip(view.strides, fixed)])


def _from_nothing(op: Op, types: Sequence[Any]) -> list[View]:
    """An op whose data is empty, such as a sum of no terms, has a result that no run changes."""
    operands = [np.zeros(x.dims, x.dtype) if x.constant is None else x.constant for x in types]
    return [View.of(np.array(op.compute(*operands)))]
