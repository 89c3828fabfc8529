"""A segment: consecutive nodes that all have kernels, and so run as one native call."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from oarlock.core import pages
from oarlock.core.graph import Node, Value
from oarlock.core.ops.shape import ShapeOf
from oarlock.core.types import TensorType
from oarlock.engines.native.analysis import GraphAnalysis
from oarlock.engines.native.base.memory import owned
from oarlock.engines.native.base.ports import InputForm, SegmentPorts, is_traceable
from oarlock.engines.native.base.sizes import Size, Sizes, Trace, pin
from oarlock.engines.native.base.slots import ARENA, FIRST_EXTERNAL
from oarlock.engines.native.base.views import Buffer, View, inverse, packed_strides
from oarlock.engines.native.codegen import jit
from oarlock.engines.native.kernels.elementwise import repacked
from oarlock.engines.native.known import (
    Known,
    as_data,
    as_numbers,
    as_sizes,
    as_written,
    evaluate_known,
    is_symbolic,
    known_array,
    known_sizes,
    known_view,
)
from oarlock.engines.native.layout import MemoryLayout
from oarlock.engines.native.recording import (
    Allocated,
    Compiler,
    PlannedResult,
    ScheduledStep,
    SizeResult,
    record,
)
from oarlock.engines.native.runtime.template import Overwritten, Template
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.launcher import Launcher
from oarlock.engines.native.selection.movement import SetRangeInPlace
from oarlock.engines.native.selection.node import NodeLauncher
from oarlock.engines.native.stages import known_operands
from oarlock.engines.native.storage import storage_dtypes
from oarlock.errors import NAMED_ERRORS, error_at


class NodeSummary(NamedTuple):
    node: Node
    shape: Sizes
    flops: int


class Described(NamedTuple):
    """A template, with what a profile says of its steps."""

    template: Template
    steps: Sequence[ScheduledStep]
    nodes: dict[int, NodeSummary]  # by index


class Segment:
    """Makes templates for its nodes, given the shapes of its `inputs`.

    The inputs come from earlier stages. A plan also depends on the contents of the known ones,
    such as a reshape's target or a slice's bounds.
    """

    def __init__(
        self, number: int, nodes: list[Node], outputs: list[Value], analysis: GraphAnalysis
    ) -> None:
        self.nodes, self.outputs = nodes, outputs
        self._is_standalone = analysis.is_standalone
        self._final = set(outputs) if self._is_standalone else analysis.final.intersection(outputs)
        self.target = analysis.target
        self._launchers: dict[Node, NodeLauncher] = {}  # Shape arithmetic has none.
        self._constants: dict[Value, Known] = {}
        known: set[Value] = set()
        self._readers: dict[tuple[Node, Value], Callable[[Known], Known]] = {}  # of known operands
        for node in nodes:
            if node not in analysis.shape_nodes:
                read = Counter(known_operands(node))
                known.update(read)
                launcher = self._launchers[node] = NodeLauncher(node, analysis.anchors)
                for value, count in read.items():
                    is_data_too = node.inputs.count(value) > count
                    self._readers[node, value] = _reader(launcher.anchor, is_data_too)
            elif not isinstance(node.op, ShapeOf):
                known.update(node.inputs)
            self._keep_constants(node)
        self._makers = {value: index for index, node in enumerate(nodes) for value in node.outputs}
        used = dict.fromkeys(value for node in nodes for value in node.inputs)
        self.inputs = [v for v in used if v not in self._makers and v not in self._constants]
        is_known = tuple(value in known for value in self.inputs)
        is_in_loop = not analysis.varying.isdisjoint(self.inputs)
        self.ports = SegmentPorts(number, nodes[0].describe(), is_known, is_in_loop)
        storage = storage_dtypes(self._launchers, outputs)
        self._layout = MemoryLayout(list(self._launchers), analysis.gathered, storage)

    def _keep_constants(self, node: Node) -> None:
        launcher = self._launchers.get(node)
        for place, value in enumerate(node.inputs):
            if (stored := value.constant) is None:
                continue
            if launcher and place not in (*launcher.anchor_places, *launcher.epilogue_places):
                # The launcher has packed this weight, so the original can be freed.
                value = node.inputs[place] = Value(TensorType(value.dtype, value.shape))
                self._constants[value] = Known(value.type, None)
            elif value not in self._constants:
                self._constants[value] = known_array(owned(stored))
                value.type = self._constants[value].type  # The original may lie in a file.
            pages.release(stored)

    def template(
        self,
        sizes: Sequence[int],
        forms: tuple[InputForm, ...],
        threads: int,
        is_traced: bool = False,
    ) -> Template:
        """Launch every node, and schedule the launches. `ports` gives the sizes and the forms.

        Unless it is traced, the template serves only these sizes.
        """
        return self.template_of(Trace([*sizes, threads]), forms, is_traced, jit.compile_all)

    def template_of(
        self, trace: Trace, forms: tuple[InputForm, ...], is_traced: bool, compiler: Compiler
    ) -> Template:
        """The trace's inputs are the sizes, then the threads."""
        *sizes, threads = trace.inputs()
        if not is_traced:
            trace.subject = self.ports.name
            sizes = [pin(size, "sizes that it cannot trace") for size in sizes]
            threads = threads if self._is_standalone else pin(threads, "the threads")
        launches = Launches(self.target, threads, trace)
        return record(launches, self._launch(launches, sizes, forms, None), forms, compiler)[0]

    def reader_of(self, value: Value) -> str:
        return next(node.describe() for node in self.nodes if value in node.inputs)

    def described(
        self, sizes: Sequence[int], forms: tuple[InputForm, ...], threads: int
    ) -> Described:
        launches = Launches(self.target, threads, Trace([*sizes, threads]))
        nodes: dict[int, NodeSummary] = {}
        results = self._launch(launches, sizes, forms, nodes)
        return Described(*record(launches, results, forms, jit.compile_all), nodes)

    def _launch(
        self,
        launches: Launches,
        sizes: Sequence[Size],
        forms: Sequence[InputForm],
        summaries: dict[int, NodeSummary] | None,
    ) -> list[PlannedResult]:
        known = self._constants | self._inputs_as_known(sizes, forms)
        allocate = self._layout.allocator(launches)
        data: dict[Value, Known] = {}  # so that all its readers share one table
        for index, node in enumerate(self.nodes):
            launches.node, launches.trace.subject = index, node.describe()
            operands = [known[value] for value in node.inputs]
            if node not in self._launchers:
                known.update(zip(node.outputs, evaluate_known(node, operands)))
                continue
            for place, value in enumerate(node.inputs):
                if reader := self._readers.get((node, value)):
                    operands[place] = reader(known[value])
                else:
                    data[value] = data.get(value) or self._as_data(launches, known[value])
                    operands[place] = data[value]
            types, views = [x.type for x in operands], [x.view for x in operands]
            try:
                results = self._launchers[node].launch(
                    launches, partial(allocate, node.output), types, views
                )
            except NAMED_ERRORS as error:
                raise error_at(node.describe(), error) from error
            for value, view in zip(node.outputs, results):
                known[value] = known_view(view, value.dtype)
            if summaries is not None:
                flops = node.op.flops(types, known[node.output].type)
                summaries[index] = NodeSummary(node, results[0].shape, flops)
        return self._deliver(launches, known)

    def _as_data(self, launches: Launches, known: Known) -> Known:
        return as_written(launches, known) if self._is_standalone else as_data(known)

    def _inputs_as_known(
        self, sizes: Sequence[Size], forms: Sequence[InputForm]
    ) -> dict[Value, Known]:
        known, given = {}, iter(sizes)
        for slot, (value, form) in enumerate(zip(self.inputs, forms), FIRST_EXTERNAL):
            dtype = value.dtype
            if form.shape is None:
                shape = tuple(islice(given, form.rank))
                strides = packed_strides(shape, range(form.rank))
                if form.is_strided:
                    strides = tuple(step // dtype.itemsize for step in islice(given, form.rank))
                known[value] = known_view(View(Buffer(0, slot), dtype, shape, strides), dtype)
            elif form.contents is None:
                numbers = np.array(list(islice(given, math.prod(form.shape))), object)
                known[value] = known_sizes(numbers.reshape(form.shape), dtype)
            else:
                known[value] = known_array(np.frombuffer(form.contents, dtype).reshape(form.shape))
        return known

    def _deliver(self, launches: Launches, known: dict[Value, Known]) -> list[PlannedResult]:
        """Place each output in an array of its own, outside the arena, copying only if need be."""
        results: list[PlannedResult] = []
        slot = FIRST_EXTERNAL + len(self.inputs)
        for value in self.outputs:
            launches.node = self._makers[value]
            if (result := self._planned_result(known[value])) is not None:
                results.append(result)
                continue
            view = self._as_data(launches, known[value]).view
            assert view is not None
            place = view.buffer.slot - FIRST_EXTERNAL
            is_overwrite = isinstance(self.nodes[launches.node].op, SetRangeInPlace)
            if is_overwrite and 0 <= place < len(self.inputs):
                results.append(Overwritten(place))
                continue
            rows = list(range(view.rank))
            order = rows if value in self._final or view.is_packed() else view.layout()
            is_own = view.buffer.slot == ARENA and view.dtype == value.dtype
            if not (is_own and launches.trace.attempt(partial(_fills, view, order))):
                view = repacked(launches, view, order, value.dtype)
            view.buffer.slot = slot
            slot += 1
            axes = None if order == rows else inverse(order)
            results.append(Allocated(view.transposed(order).shape, view.dtype, axes))
        return results

    def _planned_result(self, known: Known) -> PlannedResult | None:
        """A result that the plan itself holds, so that no kernel has to write it."""
        tensor, traced_array = known.type, known.traced_array
        if tensor.constant is not None and (is_symbolic(known) or is_traceable(tensor.constant)):
            return SizeResult(tensor.constant, tensor.dtype)
        if self._is_standalone:
            return None
        return traced_array.table(cast(Sizes, tensor.shape)) if traced_array else tensor.constant


def _fills(view: View, order: Sequence[int]) -> bool:
    """Whether the view is all of its buffer, with its axes in this order."""
    is_whole = view.offset == 0 and view.size * view.dtype.itemsize == view.buffer.nbytes
    return is_whole and view.is_packed(order)


def _reader(anchor: Launcher | None, is_data_too: bool) -> Callable[[Known], Known]:
    """The conversion that gives a launcher a known operand in the form that it takes."""
    return as_sizes if anchor and anchor.takes_traced and not is_data_too else as_numbers
