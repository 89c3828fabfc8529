"""Builds a graph of ONNX nodes, from core ops and from ONNX ops alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from oarlock.core.builder import Builder
from oarlock.core.graph import Graph, Node, Value
from oarlock.core.op import Op, RegionOp
from oarlock.core.ops.control import If, Loop
from oarlock.core.types import BOOL, INT64, DType, Shape, TensorType, join
from oarlock.errors import OarlockError, UnsupportedError
from oarlock.passes.rewrite import count_uses
from oarlock.writers.onnx.registry import mappers
from oarlock.writers.onnx.signatures import NEWEST_OPSET, signature

# Stands for an optional input that is left out.
ABSENT = Value(TensorType.of(np.zeros(0, BOOL)))

CONTROL_FLOW_OPSET = 11  # Before it, branches must agree in shape and loops cannot change one.


@dataclass(frozen=True)
class OnnxOp(Op):
    type: str  # outside the standard domain, "domain.Type"
    attributes: tuple[tuple[str, Any], ...] = ()
    label: str = ""  # the node's name, which runtimes quote in their errors

    @property
    def name(self) -> str:
        return self.type

    @property
    def domain(self) -> str:
        return self.type.rpartition(".")[0]


class NeedsOpset(Exception):
    def __init__(self, opset: int) -> None:
        self.opset = opset


class OnnxBuilder(Builder):
    """A Builder that writes ONNX: each core op that it is given goes through its mapper at once.

    So a mapper may use `g.add`, `g.gather`, `g.emit` and the rest, which infer shapes, fold
    constants and suit any opset, and `g.onnx` for a node of its own choosing.
    """

    def __init__(self, opset: int, portable: bool = True) -> None:
        super().__init__()
        self.opset = opset
        self.portable = portable  # whether runtimes other than ONNX Runtime may run it
        self.unread: set[int] = set()  # the results of the op being mapped that nothing reads
        self.model_inputs = self.graph.inputs
        self.needs: dict[str, int] = {}  # the ops that this opset is too low for
        self.notices: dict[str, None] = {}
        self._mapped: dict[Value, Value] = {}

    def require(self, opset: int) -> None:
        if self.opset < opset:
            raise NeedsOpset(opset)

    def onnx(
        self,
        op_type: str,
        *operands: Value | None,
        dims: Shape | None = None,
        result: DTypeLike | None = None,
        **attributes: Any,
    ) -> Value:
        """A node with one output, of `dims`. See `onnx_all`."""
        dtypes = [None if result is None else np.dtype(result)]
        (output,) = self.onnx_all(op_type, *operands, results=dtypes, **attributes)
        output.type = TensorType(output.dtype, dims, is_list=output.type.is_list)
        return output

    def onnx_all(
        self,
        op_type: str,
        *operands: Value | None,
        results: int | Sequence[DType | TensorType | None],
        label: str = "",
        **attributes: Any,
    ) -> list[Value]:
        """A node with `results` outputs. An operand or attribute of None is left out.

        Outputs have unknown dims and the dtype that the schema implies, unless `results` gives
        their types. If the op, an attribute or a dtype came with a later opset, that is required.
        A dtype that has no kernel is cast to one that has, and back.
        """
        given = list(operands)
        while given and given[-1] is None:
            given.pop()
        attributes = {name: value for name, value in attributes.items() if value is not None}
        dtypes = [None if x is None else x.dtype for x in given]
        schema, bound = signature(op_type, self.opset), self._bind(op_type, dtypes, attributes)
        assert schema is not None
        inputs: list[Value] = []
        original: dict[str, DType] = {}
        for index, x in enumerate(given):
            if x is not None and not x.type.is_list:
                original.setdefault(schema.input(index), x.dtype)
                x = self.cast(x, bound[schema.input(index)])
            inputs.append(ABSENT if x is None else x)
        types, wanted = [], []
        for index, stated in enumerate([None] * results if isinstance(results, int) else results):
            variable = schema.output(index)
            if not isinstance(stated, TensorType):
                dtype = original.get(variable) if stated is None else stated
                if dtype is None:
                    allowed = schema.dtypes[variable]
                    dtype = next(iter(allowed)) if len(allowed) == 1 else given[0].dtype  # type: ignore[union-attr]
                stated = TensorType(dtype, None, is_list=not schema.dtypes[variable])
            wanted.append(stated.dtype)
            dtype = bound.get(variable, stated.dtype)
            types.append(TensorType(dtype, stated.dims, is_list=stated.is_list))
        frozen = tuple((name, _frozen(value)) for name, value in sorted(attributes.items()))
        outputs = self.node(OnnxOp(op_type, frozen, label), inputs, types)
        return [self.cast(output, dtype) for output, dtype in zip(outputs, wanted)]

    def _bind(
        self, op_type: str, dtypes: Sequence[DType | None], attributes: dict[str, Any]
    ) -> dict[str, DType]:
        for lossy in (False, True):
            for opset in range(self.opset, NEWEST_OPSET + 1):
                schema = signature(op_type, opset)
                if schema and (bound := schema.bind(dtypes, attributes, lossy)) is not None:
                    self.require(opset)
                    if lossy and np.dtype("float64") in dtypes:
                        notice = f"{op_type} has no float64 kernel, so it computes in float32"
                        self.notices[notice] = None
                    return bound
        listed = ", ".join(str(dtype) for dtype in dtypes if dtype is not None)
        raise UnsupportedError(f"ONNX has no {op_type} for {listed} with {sorted(attributes)}")

    def node(
        self,
        op: OnnxOp,
        inputs: Sequence[Value],
        types: Sequence[TensorType],
        regions: Sequence[Graph] = (),
    ) -> list[Value]:
        return super()._append(Node(op, list(inputs), [], tuple(regions)), types)

    def arange(self, count: int | Value) -> Value:
        """The int64 numbers from 0 up to `count`."""
        count = self.scalar(self.ints([count]))
        if count.constant is not None:
            return self.constant(np.arange(count.constant.item()), INT64)
        if self.opset < 11:
            flags = self.full(self.apply("max", self.ints(count), 0), True, BOOL)
            return self.squeeze(self.onnx("NonZero", flags, dims=(1, None)), [0])
        zero, one = self.constant(0, INT64), self.constant(1, INT64)
        return self.onnx("Range", zero, count, one, dims=(None,))

    def typed(self, x: Value, known: TensorType) -> Value:
        """`x` as a new value with this type."""
        return self.node(OnnxOp("Identity"), [x], [_variable(known)])[0]

    def branch(
        self,
        condition: Value,
        then: Callable[[], Sequence[Value]],
        otherwise: Callable[[], Sequence[Value]],
    ) -> list[Value]:
        """An If, whose branches are what the two functions emit."""
        regions = []
        for build in (then, otherwise):
            with self.region() as region:
                region.outputs = list(build())
            regions.append(region)
        types = [join(a.type, b.type) for a, b in zip(*(r.outputs for r in regions))]
        return self.emit_regions(If(), [condition], regions, types)

    def repeat(
        self,
        count: Value,
        carried: Sequence[Value],
        body: Callable[..., Sequence[Value]],
        gathers: int = 0,
    ) -> list[Value]:
        """A Loop that runs `body(step, *carried)` `count` times; `step` is an int64 scalar.

        The body gives the next carried values, which keep their ranks, then `gathers` more
        values, which come out stacked along a new first axis.
        """
        step, going = Value(TensorType(INT64, ())), Value(TensorType(BOOL, ()))
        inputs = [Value(_rank_only(x.type)) for x in carried]
        with self.region([step, going, *inputs]) as region:
            region.outputs = [going, *body(step, *inputs)]
        types = [x.type for x in inputs]
        for x in region.outputs[len(region.outputs) - gathers :]:
            types.append(TensorType(x.dtype, None if x.type.dims is None else (None, *x.shape)))
        self.require(CONTROL_FLOW_OPSET)
        operands = [self.scalar(self.cast(count, INT64)), self.constant(True), *carried]
        return self.node(OnnxOp("Loop"), operands, types, [region])

    def emit_regions(
        self,
        op: RegionOp,
        operands: Sequence[Value],
        regions: Sequence[Graph],
        types: Sequence[TensorType],
    ) -> list[Value]:
        """A core If or Loop, whose regions were built by this builder."""
        self.require(CONTROL_FLOW_OPSET)
        if isinstance(op, If):
            return self.node(OnnxOp("If"), operands, types, regions)
        assert isinstance(op, Loop)
        (body,) = regions
        body.inputs[:0] = Value(TensorType(INT64, ())), Value(TensorType(BOOL, ()))
        outer, self.graph = self.graph, body
        body.outputs[0] = self.scalar(body.outputs[0])
        self.graph = outer
        inputs = [ABSENT, self.scalar(operands[0]), *operands[1:]]
        return self.node(OnnxOp("Loop"), inputs, types, regions)

    def inline(self, graph: Graph, inputs: Sequence[Value] = ()) -> list[Value]:
        """Map a core graph's nodes into the graph being built, and give its outputs."""
        mapped, outer_origin = self._mapped, self.origin
        mapped.update(zip(graph.inputs, inputs))
        uses = count_uses(graph)
        for node in graph.nodes:
            self.origin = node.describe()
            self.unread = {index for index, x in enumerate(node.outputs) if not uses[x]}
            operands = [mapped.get(x, x) for x in node.inputs]
            types = [x.type for x in node.outputs]
            try:
                results = self._append(Node(node.op, operands, [], node.regions), types)
            except NeedsOpset as need:  # Go on, so as to name every such op at once.
                name = self.origin.partition(" ")[0]
                self.needs[name] = max(need.opset, self.needs.get(name, 0))
                results = [Value(x) for x in types]
            except OarlockError as error:
                raise type(error)(f"{node.describe()}: {error}") from None
            for output, result in zip(node.outputs, results, strict=True):
                mapped[output] = result
                if result.producer is not None:
                    result.name = result.name or output.name
        self.origin = outer_origin
        return [mapped.get(x, x) for x in graph.outputs]

    def _append(self, node: Node, types: Sequence[TensorType]) -> list[Value]:
        mapper = mappers().get(type(node.op))
        if mapper is None:
            raise UnsupportedError(f"{node.op.name} has no ONNX form")
        if any(x.dtype.kind == "c" for x in (*(x.type for x in node.inputs), *types)):
            raise UnsupportedError("ONNX runtimes do not compute with complex numbers")
        self.require(mapper.since)
        regions = {"regions": node.regions} if node.regions else {}
        given = mapper.function(node.op, self, *node.inputs, **regions)
        results = [given] if isinstance(given, Value) else list(given)
        for index, (result, promised) in enumerate(zip(results, types, strict=True)):
            assert result.dtype == promised.dtype, f"{node.op} gave {result.type} for {promised}"
            if result.constant is None:
                results[index] = self.typed(result, promised)
        return results


def _frozen(value: Any) -> Any:
    if isinstance(value, list | tuple | np.ndarray):
        return tuple(map(_frozen, value))
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, bool) else value


def _variable(known: TensorType) -> TensorType:
    return TensorType(known.dtype, known.dims, partial=known.partial, is_list=known.is_list)


def _rank_only(known: TensorType) -> TensorType:
    dims = None if known.dims is None else (None,) * known.rank
    return TensorType(known.dtype, dims, is_list=known.is_list)
