"""Launches one node: an op with kernels, an elementwise expression, or the two fused."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.interpreter import check_sizes, infer
from oarlock.core.op import Op
from oarlock.core.ops.fused import Fused, Part
from oarlock.core.types import Array, TensorType
from oarlock.engines.native.base.sizes import pin
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import vector_math
from oarlock.engines.native.kernels.elementwise import converted, elementwise
from oarlock.engines.native.kernels.epilogue import Epilogue
from oarlock.engines.native.kernels.expression import Expression, plain
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.launcher import (
    Allocator,
    Launcher,
    LaunchOutput,
    Setup,
    find_launcher,
)
from oarlock.passes.rewrite import count_uses


def is_elementwise(node: Node) -> bool:
    types = [value.type for value in node.inputs]
    ranked = all(x.dims is not None and not x.is_list for x in types)
    return ranked and vector_math.can_emit(node.op, [x.dtype for x in types])


def launcher_of(node: Node) -> type[Launcher] | None:
    return find_launcher(node.op, [value.type for value in node.inputs])


class Anchors:
    """Makes the launchers of ops with kernels. Layers that share a weight share its packed form."""

    def __init__(self, graph: Graph, setup: Setup) -> None:
        self._setup = setup
        uses = count_uses(graph)
        self._shared = {value for value, n in uses.items() if n > 1 and value.constant is not None}
        self._made: dict[Hashable, Launcher] = {}

    def launcher(self, op: Op, operands: Sequence[Value]) -> Launcher | None:
        types = [value.type for value in operands]
        if (kind := find_launcher(op, types)) is None:
            return None
        key = op, *(value.dtype if value.constant is None else value for value in operands)
        launcher = self._made.get(key) or kind(op, types, self._setup)
        # A key keeps its weights alive, so only those that will be wanted again get one.
        if launcher.packed and all(operands[place] in self._shared for place in launcher.packed):
            self._made[key] = launcher
        return launcher


class NodeLauncher:
    """Splits a node into its anchor, which is the op with kernels if any, and its epilogue.

    The `places` are indices into the node's inputs.
    """

    def __init__(self, node: Node, anchors: Anchors) -> None:
        self._op = op = node.op
        self._first = (
            op.parts[0] if isinstance(op, Fused) else Part(op, tuple(range(len(node.inputs))))
        )
        self.anchor = anchors.launcher(
            self._first.op, [node.inputs[n] for n in self._first.operands]
        )
        self.anchor_places: list[int] = []  # of the operands that the anchor is given
        if self.anchor:
            operands = enumerate(self._first.operands)
            self.anchor_places = [place for n, place in operands if n not in self.anchor.packed]
        self.epilogue_places: list[int] = []  # of the epilogue's tensors
        self._scalars: list[Array] = []
        self._expression = self._take_expression(node, op) if isinstance(op, Fused) else None

    def _take_expression(self, node: Node, op: Fused) -> Expression:
        types = [value.type for value in node.inputs]
        anchored = self.anchor is not None
        parts = op.parts[anchored:]
        scalar_places = []
        for place in dict.fromkeys(n for part in parts for n in part.operands if n < len(types)):
            array = types[place].constant
            if array is not None and array.size == 1:
                scalar_places.append(place)
                self._scalars.append(array.copy())
            else:
                self.epilogue_places.append(place)
        self._always_one = [[n == 1 for n in types[place].shape] for place in self.epilogue_places]
        results = range(len(types), len(types) + len(op.parts))
        order = [*results[:anchored], *self.epilogue_places, *scalar_places, *results[anchored:]]
        anchor_operands = [types[place] for place in self._first.operands]
        return Expression(
            result=node.output.dtype,
            anchor=infer(self._first.op, anchor_operands)[0].dtype if anchored else None,
            tensors=tuple(types[place].dtype for place in self.epilogue_places),
            scalars=tuple(types[place].dtype for place in scalar_places),
            parts=tuple(Part(part.op, tuple(map(order.index, part.operands))) for part in parts),
        )

    def launch(
        self,
        launches: Launches,
        allocator: Allocator,
        types: Sequence[TensorType],
        views: Sequence[Any],
    ) -> Sequence[View]:
        types = self._pinned(types)
        if self.anchor and not self.anchor.takes_bfloat16:
            views = list(views)
            for place in self.anchor_places:
                views[place] = converted(launches, views[place], types[place].dtype)
        if not isinstance(self._op, Fused) or self._expression is None:
            return self._launch_anchor(launches, allocator, infer(self._op, types), types, views)
        results: list[Any] = self._op.types(types)[len(types) :]
        check_sizes(self._op, results)
        expression, shape = self._expression, results[-1].dims
        if 0 in shape:
            return [launches.allocate(shape, expression.result)]
        tensors = list(
            map(_without_ones, [views[n] for n in self.epilogue_places], self._always_one)
        )
        if self.anchor:
            given = [views[place] for place in self.anchor_places]
            if results[0].dims == shape and all(0 not in view.shape for view in given):
                result = LaunchOutput(
                    launches, allocator, shape, expression, tensors, self._scalars
                )
                return [self.anchor.launch(launches, result, *given)]
            tensors[:0] = self._launch_anchor(
                launches, launches.allocate, results[:1], types, views
            )
            expression = expression.unanchored()
        model = next((view for view in tensors if view.shape == shape and view.is_solid()), None)
        out = allocator(shape, expression.result, model.layout() if model else range(len(shape)))
        spread = [view.broadcast(shape) for view in tensors]
        elementwise(launches, Epilogue(expression, [out, *spread], self._scalars))
        return [out]

    def _pinned(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        if self.anchor is None:
            return types
        places, pinned = self._first.operands, list(types)
        for place, operand in zip(places, self.anchor.pinned([types[place] for place in places])):
            pinned[place] = operand
        return pinned

    def _launch_anchor(
        self,
        launches: Launches,
        allocator: Allocator,
        results: Sequence[Any],
        types: Sequence[TensorType],
        views: Sequence[Any],
    ) -> Sequence[View]:
        """Launch the anchor alone, with no fused epilogue."""
        assert self.anchor is not None
        check_sizes(self._first.op, results)
        if not self.anchor.gives_empty and all(0 in result.dims for result in results):
            return [launches.allocate(result.dims, result.dtype) for result in results]
        given = [views[place] for place in self.anchor_places]
        if not self.anchor.takes_empty and any(0 in view.shape for view in given[:1]):
            return _of_empty(self._first.op, [types[n] for n in self._first.operands])
        result = LaunchOutput(launches, allocator, results[0].dims, plain(results[0].dtype))
        launched = self.anchor.launch(launches, result, *given)
        return launched if isinstance(launched, tuple) else [launched]


def _without_ones(view: View, always_one: Sequence[bool]) -> View:
    """An axis that is always 1 gets stride 0 even beside other 1s, so small images share code."""
    strides = [0 if is_one else stride for stride, is_one in zip(view.strides, always_one)]
    return view.restrided(view.shape, strides)


def _of_empty(op: Op, types: Sequence[Any]) -> list[View]:
    """Evaluate an op on empty data, such as a sum of no terms. Its result is a constant."""
    operands = [
        np.zeros([pin(size, "an empty operand") for size in x.dims], x.dtype)
        if x.constant is None
        else x.constant
        for x in types
    ]
    return [View.of(np.array(op.compute(*operands)))]
