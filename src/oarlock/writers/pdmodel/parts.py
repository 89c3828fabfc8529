"""Writes an op that has no legacy form as the core ops that its rule lowers it to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Node, Value
from oarlock.core.interpreter import evaluate
from oarlock.core.liveness import prune
from oarlock.core.ops.arange import Range
from oarlock.core.ops.control import Require
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.elementwise import Cast, Elementwise, Where
from oarlock.core.ops.indexing import Gather, GatherElements, GatherNd
from oarlock.core.ops.matmul import MatMul
from oarlock.core.ops.quantize import Dequantize
from oarlock.core.ops.reduction import ArgReduce, CumSum, LayerNorm, Reduce, Softmax, TopK
from oarlock.core.ops.shape import (
    Expand,
    ExpectRank,
    Reshape,
    ShapeOf,
    Squeeze,
    Tile,
    Transpose,
    Unsqueeze,
)
from oarlock.core.ops.slicing import Concat, Pad, Slice
from oarlock.core.types import BOOL, INT32, INT64, Shape, TensorType
from oarlock.formats.program import Block, Operation, Program, code_of
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.common.survey import Seen
from oarlock.frontends.paddle.driver import lower_block
from oarlock.frontends.paddle.scope import Scope
from oarlock.writers.pdmodel.draft import Draft, NoLegacyForm
from oarlock.writers.pdmodel.whole import PendingOp, write_into_new

_SAME_NAME = (
    "abs sign floor ceil sqrt exp expm1 log log1p sin cos tan asin acos atan sinh cosh tanh asinh "
    "acosh atanh erf sigmoid relu gelu hard_swish equal not_equal less_equal greater_equal"
)
# A function's legacy op, then the names of the attributes that hold its parameters.
_FUNCTIONS: dict[str, tuple[str, ...]] = {
    **{name: (name,) for name in _SAME_NAME.split()},
    **{n: (f"elementwise_{n}",) for n in ("add", "sub", "mul", "div", "mod", "pow", "max", "min")},
    "floor_div": ("elementwise_floordiv",),
    "less": ("less_than",),
    "greater": ("greater_than",),
    "is_nan": ("isnan_v2",),
    "is_inf": ("isinf_v2",),
    "leaky_relu": ("leaky_relu", "alpha"),
    "elu": ("elu", "alpha"),
    "clip": ("clip", "min", "max"),
    "hard_sigmoid": ("hard_sigmoid", "slope", "offset"),
}


def write_in_parts(
    program: Program,
    declared: Block,
    operation: Operation,
    seen: Seen,
    operands: Mapping[str, list[str]],
    d: Draft,
) -> dict[str, list[str]]:
    """The draft's variables for each result. `operands` has those for each operand."""
    scope, g = Scope(program, replace(declared, operations=[operation])), Builder()
    names: dict[Value, str] = {}
    for name, types in seen.operands.items():
        tensors = [LodValue(Value(known, name)) for known in types]
        names.update(zip((tensor.value for tensor in tensors), operands[name]))
        is_pack = name in declared.variables and declared.variables[name].kind == "list"
        scope.write(name, tensors if is_pack else tensors[0])
    lower_block(scope, g)
    results = {}
    for name in seen.results:
        binding = scope.read(name) or []
        results[name] = [x.value for x in (binding if isinstance(binding, list) else [binding])]
    g.graph.outputs = [value for values in results.values() for value in values]
    prune(g.graph)

    def name_of(value: Value) -> str:
        if value not in names:
            names[value] = d.constant(value.constant)
        return names[value]

    for node in g.graph.nodes:
        written = _write_node(node, d, *map(name_of, node.inputs))
        for value, name in zip(node.outputs, [written] if isinstance(written, str) else written):
            names[value], d.types[name] = name, value.type
    return {name: list(map(name_of, values)) for name, values in results.items()}


def _write_node(node: Node, d: Draft, x: str = "", *others: str) -> str | list[str]:
    result = node.output.type
    attrs: dict[str, object]

    def with_operands(op_type: str, attrs: dict[str, object], **operands: str) -> str:
        """An op whose integer operands become attributes where they are constant."""
        inputs = {slot.replace("_", ""): [name] for slot, name in operands.items()}
        return write_into_new(PendingOp(op_type, inputs, {}, attrs, set(), result), d)

    match node.op:
        case Elementwise(function, parameters):
            return _function(function, parameters, result, d, x, *others)
        case Cast(dtype):
            return d.cast(x, dtype)
        case Where():
            return _where(d, result.dims, x, *others)
        case Require():
            d.add("assert", {"Cond": d.op("reduce_all", {"reduce_all": True}, X=others[0])}, {})
            return x
        case ExpectRank():
            raise NoLegacyForm("and the rank of an operand is not known before the run")
        case MatMul():
            return d.op("matmul_v2", X=x, Y=others[0])
        case Conv(strides, ((top, bottom), (left, right)), dilations, groups):
            attrs = {"strides": strides, "dilations": dilations, "groups": groups}
            attrs["paddings"] = [top, bottom, left, right]
            y = d.op("conv2d", attrs, Input=x, Filter=others[0])
            return d.op("elementwise_add", {"axis": 1}, X=y, Y=others[1]) if others[1:] else y
        case Pad("constant") if None not in (amounts := node.inputs[1].type.ints() or (None,)):
            pairs = zip(amounts[: result.rank], amounts[result.rank :])
            attrs = {"paddings": [amount for pair in pairs for amount in pair]}
            return with_operands("pad", attrs, x=x, pad_value=others[1])
        case Dequantize() if all(operand.constant is not None for operand in node.inputs):
            return d.constant(evaluate(node, [operand.constant for operand in node.inputs])[0])
        case Softmax(axis, log):
            return d.op("log_softmax" if log else "softmax", {"axis": axis}, X=x)
        case Reduce(kind, axes, keepdims):
            code = code_of(result.dtype) if kind == "sum" and result.dtype.kind != "f" else -1
            attrs = {"dim": list(axes), "keep_dim": keepdims, "in_dtype": code, "out_dtype": code}
            return d.op(f"reduce_{kind}", attrs, X=x)
        case LayerNorm(axis, epsilon):
            attrs = {"dim": list(range(axis % result.rank, result.rank)), "keep_dim": True}
            centered = d.op("elementwise_sub", X=x, Y=d.op("reduce_mean", attrs, X=x))
            variance = d.op("reduce_mean", attrs, X=d.op("elementwise_mul", X=centered, Y=centered))
            spread = d.op("sqrt", X=d.op("scale", {"bias": epsilon}, X=variance))
            return d.op("elementwise_div", X=centered, Y=spread)
        case ArgReduce(kind, axis, keepdims):
            return d.op(f"arg_{kind}", {"axis": axis, "keepdims": keepdims}, INT64, X=x)
        case CumSum(axis):
            return d.op("cumsum", {"axis": axis}, X=x)
        case TopK(axis, largest):
            found = [d.variable("top_k_v2") for _ in node.outputs]
            inputs = {"X": x, "K": d.sizes(others)}
            outputs = dict(zip(("Out", "Indices"), found))
            d.add("top_k_v2", inputs, outputs, {"axis": axis, "largest": largest})
            return found
        case ShapeOf():
            return sizes_of(d, x)
        case Reshape():
            return with_operands("reshape2", {}, x=x, shape=others[0])
        case Squeeze(axes) if axes:
            return d.op("squeeze2", {"axes": list(axes)}, X=x)
        case Unsqueeze(axes):
            return d.op("unsqueeze2", {"axes": sorted(axes)}, X=x)
        case Transpose(perm):
            return d.op("transpose2", {"axis": list(perm)}, X=x)
        case Expand():  # The legacy op would not let x be larger than the shape.
            attrs = {"dtype": code_of(INT32 if result.dtype == BOOL else result.dtype), "value": 1}
            ones = with_operands("fill_constant", attrs, shape=others[0])
            d.types[ones] = TensorType(INT32 if result.dtype == BOOL else result.dtype, None)
            return d.cast(d.op("elementwise_mul", X=ones, Y=d.cast(x, d.dtype(ones))), result.dtype)
        case Tile():
            return with_operands("tile", {}, x=x, repeat_times=others[0])
        case Concat(axis):
            return d.op("concat", {"axis": axis}, X=[x, *others])
        case Slice(axes) if np.array_equal(np.asarray(d.contents(others[2])), [1] * len(axes)):
            attrs = {"axes": list(axes), "inferflags": [-1] * len(axes)}
            return with_operands("slice", attrs, input=x, starts=others[0], ends=others[1])
        case Range():
            start, end, step = map(d.vector, (x, *others))
            return d.op("range", Start=start, End=end, Step=step)
        case Gather(axis) if len(d.dims(others[0])) <= 1:
            places = _from_the_front(d, x, axis, others[0])
            return d.op("gather", {"axis": axis}, X=x, Index=places)
        case GatherElements(axis):
            return d.op("take_along_axis", {"Axis": axis}, Input=x, Index=others[0])
        case GatherNd():
            return d.op("gather_nd", X=x, Index=others[0])
    raise NoLegacyForm(f"nor has it a form for {node.op.name}, which is part of this op")


def sizes_of(d: Draft, x: str) -> str:
    """The dims of `x` as int64. Legacy ops give and take int32, so that form is kept at hand."""
    dims = d.types[x].dims
    narrow = d.op("shape", dtype=INT32, Input=x)
    d.types[narrow] = TensorType(INT32, (None if dims is None else len(dims),))
    wide = d.cast(narrow, INT64)
    d.narrow_twins[wide] = narrow
    return wide


def _from_the_front(d: Draft, x: str, axis: int, places: str) -> str:
    known = d.contents(places)
    if known is not None and (known >= 0).all():
        return places
    size = d.op("gather", X=sizes_of(d, x), Index=d.constant(axis, INT64))
    return d.op("elementwise_mod", X=d.cast(places, INT64), Y=size)


def _function(
    function: str, parameters: tuple[float, ...], result: TensorType, d: Draft, *operands: str
) -> str:
    x, dtype = operands[0], d.dtype(operands[0])
    slots = dict(zip("XY", operands))
    if function in ("and", "or", "xor", "not"):
        return d.op(f"{'logical' if dtype == BOOL else 'bitwise'}_{function}", None, None, **slots)
    if function in ("equal", "not_equal") and dtype.kind == "f":  # The legacy op means "nearly".
        below, above = (d.op(test, None, BOOL, **slots) for test in ("less_equal", "greater_equal"))
        same = d.op("logical_and", X=below, Y=above)
        return same if function == "equal" else d.op("logical_not", X=same)
    if function == "neg":
        return d.op("scale", {"scale": -1.0}, X=x)
    if function == "softplus":  # Its default threshold is where the two sides round alike.
        return d.op("softplus", X=x)
    if function == "prelu":
        below = d.op("relu", X=d.op("scale", {"scale": -1.0}, X=x))
        below = d.op("elementwise_mul", X=below, Y=operands[1])
        return d.op("elementwise_sub", X=d.op("relu", X=x), Y=below)
    if function == "round":
        return _round_to_even(d, x)
    if function == "fmod" and dtype.kind in "iu":
        multiple = d.op(
            "elementwise_mul", X=d.op("elementwise_div", None, None, **slots), Y=slots["Y"]
        )
        return d.op("elementwise_sub", X=x, Y=multiple)
    if function == "floor_div" and dtype.kind == "f":
        raise NoLegacyForm("it has floor division for integers only")
    if function not in _FUNCTIONS:
        raise NoLegacyForm(f"nor has it a form for {function}, which is part of this op")
    op_type, *names = _FUNCTIONS[function]
    return d.op(op_type, dict(zip(names, parameters)), result.dtype, **slots)


def _round_to_even(d: Draft, x: str) -> str:
    """The legacy op takes a half away from zero. Rounding x / 2 instead gives the even side."""
    away = d.op("round", X=x)
    gap = d.op("abs", X=d.op("elementwise_sub", X=away, Y=x))
    is_tie = d.op("greater_equal", dtype=BOOL, X=gap, Y=d.constant(0.5, d.dtype(x)))
    even = d.op("scale", {"scale": 2.0}, X=d.op("round", X=d.op("scale", {"scale": 0.5}, X=x)))
    return d.op("where", dtype=d.dtype(x), Condition=is_tie, X=even, Y=away)


def _where(d: Draft, dims: Shape | None, *operands: str) -> str:
    """The legacy op does not broadcast, and takes no booleans."""
    dtype = d.dtype(operands[1])
    wide = INT32 if dtype == BOOL else dtype
    attrs = {"value": 1, "dtype": code_of(wide)}
    varying = [x for x in operands if d.types[x].dims != ()] or [operands[0]]
    ones, *others = (d.op("fill_any_like", attrs, wide, X=x) for x in varying)
    for other in others:
        ones = d.op("elementwise_mul", X=ones, Y=other)
    d.types[ones] = TensorType(wide, dims)
    test, x, y = (d.op("elementwise_mul", X=ones, Y=d.cast(name, wide)) for name in operands)
    return d.cast(d.op("where", dtype=wide, Condition=d.cast(test, BOOL), X=x, Y=y), dtype)
