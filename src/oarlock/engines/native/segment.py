"""A segment: consecutive nodes that all have kernels, and so run as one native call."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import islice
from typing import cast

import numpy as np

from oarlock.core import pages
from oarlock.core.graph import Node, Value
from oarlock.core.ops.shape import ShapeOf
from oarlock.core.types import Array, TensorType
from oarlock.engines.native.analysis import GraphAnalysis
from oarlock.engines.native.base.memory import owned
from oarlock.engines.native.base.sizes import Size, Sizes, Trace
from oarlock.engines.native.base.slots import ARENA, FIRST_EXTERNAL
from oarlock.engines.native.base.views import Buffer, LookupTable, View, inverse
from oarlock.engines.native.kernels.elementwise import repacked
from oarlock.engines.native.known import (
    Known,
    as_data,
    as_numbers,
    as_sizes,
    evaluate_known,
    is_traceable,
    known_array,
    known_sizes,
    known_view,
)
from oarlock.engines.native.layout import MemoryLayout
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.schedule.plan import (
    Delivery,
    NodeSummary,
    Output,
    Overwritten,
    Template,
)
from oarlock.engines.native.selection.launcher import Launcher
from oarlock.engines.native.selection.movement import SetRangeInPlace
from oarlock.engines.native.selection.node import NodeLauncher
from oarlock.engines.native.stages import known_operands
from oarlock.engines.native.storage import storage_dtypes
from oarlock.errors import NAMED_ERRORS, error_at


class Segment:
    """Makes plans for its nodes, given the shapes of its `inputs`.

    The inputs come from earlier stages. A plan also depends on the contents of the `known` ones,
    such as a reshape's target or a slice's bounds.
    """

    def __init__(self, nodes: list[Node], outputs: list[Value], analysis: GraphAnalysis) -> None:
        self.nodes, self.outputs = nodes, outputs
        self._final = analysis.final.intersection(outputs)
        self.target = analysis.target
        self._launchers: dict[Node, NodeLauncher] = {}  # Shape arithmetic has none.
        self._constants: dict[Value, Known] = {}
        self.known: set[Value] = set()
        self._readers: dict[tuple[Node, Value], Callable[[Known], Known]] = {}  # of known operands
        for node in nodes:
            if node not in analysis.shape_nodes:
                read = Counter(known_operands(node))
                self.known.update(read)
                launcher = self._launchers[node] = NodeLauncher(node, analysis.anchors)
                for value, count in read.items():
                    is_data_too = node.inputs.count(value) > count
                    self._readers[node, value] = _reader(launcher.anchor, is_data_too)
            elif not isinstance(node.op, ShapeOf):
                self.known.update(node.inputs)
            self._keep_constants(node)
        self._makers = {value: index for index, node in enumerate(nodes) for value in node.outputs}
        used = dict.fromkeys(value for node in nodes for value in node.inputs)
        self.inputs = [v for v in used if v not in self._makers and v not in self._constants]
        self.known.intersection_update(self.inputs)
        self.is_in_loop = not analysis.varying.isdisjoint(self.inputs)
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
            pages.release(stored)

    def sizes_of(self, arrays: Sequence[Array]) -> tuple[list[int], list[Hashable]]:
        """The sizes that a trace takes as inputs, and the preconditions for reusing it."""
        sizes: list[int] = []
        preconditions: list[Hashable] = []
        for value, array in zip(self.inputs, arrays):
            if value not in self.known:
                sizes += [*array.shape, *array.strides]
                preconditions.append(array.ndim)
            elif is_traceable(array):
                sizes += array.ravel().tolist()
                preconditions.append((array.shape, None))
            else:
                preconditions.append((array.shape, array.tobytes()))
        return sizes, preconditions

    def template(
        self,
        arrays: Sequence[Array],
        sizes: Sequence[Size],
        threads: int,
        trace: Trace | None = None,
        describe: bool = False,
    ) -> Template:
        """Launch every node, and schedule the launches. `sizes` are from `sizes_of`, or traced."""
        launches = Launches(self.target, threads)
        known = self._constants | self._inputs_as_known(arrays, sizes)
        allocate = self._layout.allocator(launches)
        data: dict[Value, Known] = {}  # so that all its readers share one table
        summaries = {}
        for index, node in enumerate(self.nodes):
            launches.node = index
            if trace:
                trace.subject = node.describe()
            operands = [known[value] for value in node.inputs]
            if node not in self._launchers:
                known.update(zip(node.outputs, evaluate_known(node, operands)))
                continue
            for place, value in enumerate(node.inputs):
                if reader := self._readers.get((node, value)):
                    operands[place] = reader(known[value])
                else:
                    operands[place] = data[value] = data.get(value) or as_data(known[value])
            types, views = [x.type for x in operands], [x.view for x in operands]
            try:
                results = self._launchers[node].launch(
                    launches, partial(allocate, node.output), types, views
                )
            except NAMED_ERRORS as error:
                raise error_at(node.describe(), error) from error
            for value, view in zip(node.outputs, results):
                known[value] = known_view(view, value.dtype)
            if describe:
                flops = node.op.flops(types, known[node.output].type)
                summaries[index] = NodeSummary(results[0].shape, flops)
        if trace:
            trace.subject = "the scheduling of tasks and memory"
        return Template(launches, self._deliver(launches, known), summaries)

    def _inputs_as_known(
        self, arrays: Sequence[Array], sizes: Sequence[Size]
    ) -> dict[Value, Known]:
        known, given = {}, iter(sizes)
        for slot, (value, array) in enumerate(zip(self.inputs, arrays), FIRST_EXTERNAL):
            if value in self.known and is_traceable(array):
                numbers = np.array(list(islice(given, array.size)), object)
                known[value] = known_sizes(numbers.reshape(array.shape), array.dtype)
                continue
            if value in self.known:
                known[value] = known_array(array.copy())
                continue
            shape = tuple(islice(given, array.ndim))
            strides = tuple(stride // array.itemsize for stride in islice(given, array.ndim))
            view = View(Buffer(0, slot), array.dtype, shape, strides)
            known[value] = known_view(view, array.dtype)
        return known

    def _deliver(
        self, launches: Launches, known: dict[Value, Known]
    ) -> list[Delivery | LookupTable]:
        """Place each output in an array of its own, outside the arena, copying only if need be."""
        results: list[Delivery | LookupTable] = []
        slot = FIRST_EXTERNAL + len(self.inputs)
        for value in self.outputs:
            tensor, view, traced_array = known[value]
            if traced_array:
                results.append(traced_array.table(cast(Sizes, tensor.shape)))
                continue
            assert view is not None
            if tensor.constant is not None:
                results.append(tensor.constant)
                continue
            launches.node, place = self._makers[value], view.buffer.slot - FIRST_EXTERNAL
            is_overwrite = isinstance(self.nodes[launches.node].op, SetRangeInPlace)
            if is_overwrite and 0 <= place < len(self.inputs):
                results.append(Overwritten(place))
                continue
            rows = list(range(view.rank))
            order = rows if value in self._final or view.is_packed() else view.layout()
            fills = view.offset == 0 and view.size * view.dtype.itemsize == view.buffer.nbytes
            is_own = view.buffer.slot == ARENA and view.dtype == value.dtype
            if not (is_own and fills and view.is_packed(order)):
                view = repacked(launches, view, order, value.dtype)
            view.buffer.slot = slot
            slot += 1
            axes = None if order == rows else inverse(order)
            results.append(Output(view.transposed(order).shape, view.dtype, axes))
        return results


def _reader(anchor: Launcher | None, is_data_too: bool) -> Callable[[Known], Known]:
    """The conversion that gives a launcher a known operand in the form that it takes."""
    if anchor and anchor.takes_tables:
        return as_data
    return as_sizes if anchor and anchor.takes_traced and not is_data_too else as_numbers
