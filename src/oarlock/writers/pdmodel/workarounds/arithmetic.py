"""Arithmetic, comparisons and reductions."""

from __future__ import annotations

import math

import numpy as np

from oarlock.core.types import BOOL, FLOAT32, FLOAT64, INT32, INT64, TensorType
from oarlock.formats.program import code_of
from oarlock.frontends.paddle.regions.forms import UNDEFINED
from oarlock.writers.pdmodel.draft import Draft
from oarlock.writers.pdmodel.whole import write_into_new, write_whole
from oarlock.writers.pdmodel.workarounds.site import (
    InParts,
    Site,
    Workaround,
    as_scalar,
    broadcast,
    in_parts,
    negated,
)

_COMPARISONS = "equal not_equal less_than less_equal greater_than greater_equal"
_AS_ARITHMETIC = {
    "logical_and": "elementwise_mul",
    "logical_or": "elementwise_add",
    "logical_xor": "elementwise_sub",
}
_ON_ONEDNN = "elementwise_add elementwise_sub elementwise_mul elementwise_div"
_OTHER_BINARY = "elementwise_max elementwise_min elementwise_mod elementwise_pow"
# Lite lacks these, on x86 at least, and their parts cost about the same.
_LACKED = (
    "addmm affine_channel bmm brelu broadcast_tensors celu channel_shuffle dist dot einsum "
    "expand_as_v2 frobenius_norm hard_shrink isfinite_v2 lerp log10 log2 logsigmoid logsumexp "
    "maxout mean multi_dot mv pixel_unshuffle reduce_amax reduce_amin repeat_interleave "
    "selu size softshrink stanh sum tanh_shrink trunc"
)


def _scalars(op: Site, d: Draft) -> str | None:
    """Lite and oneDNN make vectors of some tensors of rank 0, and then fail to pair them."""
    x, y = op.operand("x"), op.operand("y")
    scalars = [name for name in (x, y) if d.types[name].dims == ()]
    if len(scalars) < (2 if op.type.startswith("elementwise") else 1):
        return None
    op.inputs["y"] = [d.vector(y) if y in scalars else y]
    result = op.on(d, d.vector(x) if x in scalars else x, axis=-1)
    return as_scalar(d, result) if len(scalars) == 2 else result


def _choice_of_scalars(op: Site, d: Draft) -> str | None:
    if d.types[op.x].dims != ():
        return None
    op.inputs = {slot: [d.vector(name)] for slot, (name,) in op.inputs.items()}
    return as_scalar(d, op.on(d, op.x))


def _infinity(op: Site, d: Draft) -> str | None:
    """Lite subtracts to compare, so infinity does not equal itself."""
    x, y = op.x, op.operand("y")
    if d.dtype(x) != FLOAT32 or not (_is_infinite(op, d, x) or _is_infinite(op, d, y)):
        return None
    tests = [d.op(test, None, BOOL, X=x, Y=y) for test in ("less_equal", "greater_equal")]
    same = d.op("logical_and", X=tests[0], Y=tests[1])
    return same if op.type == "equal" else d.op("logical_not", X=same)


def _is_infinite(op: Site, d: Draft, name: str) -> bool:
    known = d.contents(name)
    if op.producer_type(name).startswith("fill_") and not op.producers[name].inputs.get(
        "ValueTensor"
    ):
        known = op.producers[name].attrs.get("value")
    return known is not None and bool(np.isinf(known).all())


def _booleans(op: Site, d: Draft) -> str | None:
    """Lite compares only numbers."""
    if d.dtype(op.x) != BOOL:
        return None
    op.inputs["y"] = [d.cast(op.operand("y"), INT32)]
    return op.on(d, d.cast(op.x, INT32))


def _two_shapes(op: Site, d: Draft) -> str | None:
    """Lite's comparisons go wrong on operands of two ranks, or of two shapes and one size."""
    x, y = op.x, op.operand("y")
    if d.types[y].size == 1 and len(d.dims(x)) >= len(d.dims(y)):
        return None
    if op.expected_dims(x) == op.expected_dims(y):
        return None
    op.inputs["y"] = [broadcast(d, y, x)]
    return op.on(d, broadcast(d, x, y))


def _logical(op: Site, d: Draft) -> str | None:
    """Lite's logical ops do not broadcast, but its arithmetic does."""
    x, y = op.x, op.operand("y")
    if _have_one_fixed_shape(op, x, y):
        return None
    return d.cast(d.op(_AS_ARITHMETIC[op.type], X=d.cast(x, FLOAT32), Y=d.cast(y, FLOAT32)), BOOL)


def _have_one_fixed_shape(op: Site, x: str, y: str) -> bool:
    dims = op.expected_dims(x)
    return dims is not None and -1 not in dims and dims == op.expected_dims(y)


def _small_dividend(op: Site, d: Draft) -> str | None:
    """Where the dividend is the one to broadcast, oneDNN divides the other way round."""
    x, y = op.x, op.operand("y")
    if op.dtype != FLOAT32 or (d.types[y].size == 1 and len(d.dims(x)) >= len(d.dims(y))):
        return None
    dims, other = op.expected_dims(x), op.expected_dims(y)
    if dims is None or other is None or _have_one_fixed_shape(op, x, y):
        return None
    source = op.producers.get(x)
    if source and "fill_any_like" in map(op.producer_type, source.inputs.get("Y", ())):
        return None  # It is broadcast already.
    if len(dims) > len(other) and op.attr("axis") != -1:
        return None
    pairs = list(zip(reversed(dims), reversed(other)))
    is_larger = len(dims) > len(other) or any(a != 1 and b == 1 for a, b in pairs)
    if is_larger and len(dims) >= len(other) and not any(a == 1 and b != 1 for a, b in pairs):
        return None
    ones = d.op("fill_any_like", {"value": 1, "dtype": code_of(FLOAT32)}, X=y)
    return op.on(d, d.op("elementwise_mul", {"axis": op.attr("axis")}, X=x, Y=ones), axis=-1)


def _broadcast_factor(op: Site, d: Draft) -> str | None:
    """oneDNN's matmul misreads the result of arithmetic whose operands were both broadcast."""
    for slot in "xy":
        source = op.producers.get(op.operand(slot))
        if op.dtype != FLOAT32 or source is None or source.type not in _ON_ONEDNN.split():
            continue
        if op.expected_dims(op.operand(slot)) not in map(op.expected_dims, source.reads()):
            op.inputs[slot] = [d.op("assign", X=op.operand(slot))]
            return op.on(d, op.x)
    return None


def _floor_division(op: Site, d: Draft) -> str | None:
    """Lite rounds toward zero. That is one too many where the two kinds of remainder differ."""
    x, y = op.x, op.operand("y")
    if op.dtype not in (INT32, INT64) or op.attr("axis") != -1:
        return None
    quotient = d.op("elementwise_div", X=x, Y=y)
    rest = d.op("elementwise_sub", X=x, Y=d.op("elementwise_mul", X=quotient, Y=y))
    gap = d.op("elementwise_sub", X=d.op("elementwise_mod", X=x, Y=y), Y=rest)
    return d.op("elementwise_sub", X=quotient, Y=d.op("elementwise_div", X=gap, Y=y))


def _on_integers(op: Site, d: Draft) -> str | None:
    """Lite has these for floats only, and would give floats."""
    x = op.x
    if op.dtype not in (INT32, INT64):
        return None
    if op.type == "abs":
        zero = d.constant(0, op.dtype)
        return d.op("elementwise_max", X=x, Y=d.op("elementwise_sub", X=zero, Y=x))
    if op.type == "square":
        return d.op("elementwise_mul", X=x, Y=x)
    raise InParts


def _clip(op: Site, d: Draft) -> str | None:
    """Lite's clip would give floats for integers."""
    if op.dtype not in (INT32, INT64):
        return None
    x, limits = op.x, np.iinfo(op.dtype)
    for bound, op_type in (("min", "elementwise_max"), ("max", "elementwise_min")):
        if bound in op.inputs:
            x = d.op(op_type, X=x, Y=d.cast(op.operand(bound), op.dtype))
        elif limits.min < op.attr(bound) < limits.max:
            x = d.op(op_type, X=x, Y=d.constant(int(op.attr(bound)), op.dtype))
    return x


def _after_arithmetic(op: Site, d: Draft) -> str | None:
    """Blocks a fusion for which Lite has no abs kernel, and Paddle only a float32 one."""
    is_unfit = op.type == "abs" or op.dtype != FLOAT32
    if is_unfit and op.producer_type(op.x) in _ON_ONEDNN.split():
        return op.on(d, d.op("assign", X=op.x))
    return None


def _undefined_marker(op: Site, d: Draft) -> str | None:
    """Paddle 2 marks a variable that is not yet assigned by a float64, on which Lite aborts."""
    if op.dtype != FLOAT64 or not math.isclose(op.attr("value"), UNDEFINED, rel_tol=1e-6):
        return None
    op.set(dtype=code_of(FLOAT32))
    return write_into_new(op, d, TensorType(FLOAT32, None))


def _scale(op: Site, d: Draft) -> str | None:
    """Lite takes no tensor for the factor, and in a convolution it adds the bias last."""
    if "scaletensor" in op.inputs:
        raise InParts
    if op.attr("bias_after_scale") or not op.attr("bias") or op.dtype != FLOAT32:
        return None
    shifted = d.op("elementwise_add", X=op.x, Y=d.constant(op.attr("bias"), FLOAT32))
    return op.on(d, shifted, bias=0.0)


def _copy_in_a_loop(op: Site, d: Draft) -> str | None:
    """Paddle removes a scale by 1, also where a loop assigns to the original or to the copy."""
    is_copy = (op.attr("scale"), op.attr("bias")) == (1, 0) and "scaletensor" not in op.inputs
    is_carried = any(reader.blocks for reader in op.readers.get(op.outputs["out"][0], ()))
    return d.op("assign", X=op.x) if is_copy and (is_carried or d.block is not d.root) else None


def _power(op: Site, d: Draft) -> str | None:
    """Lite takes no tensor for the exponent, and on x86 goes through the base's logarithm."""
    if "factortensor" in op.inputs:
        raise InParts
    if op.dtype != FLOAT32:
        return None
    if op.attr("factor") == 2:
        return d.op("elementwise_mul", X=op.x, Y=op.x)
    return d.op("elementwise_pow", X=op.x, Y=d.constant(op.attr("factor"), FLOAT32))


def _sign(op: Site, d: Draft) -> str | None:
    """Lite has no kernel for x86."""
    if op.dtype != FLOAT32:
        return None
    zero = d.constant(0, FLOAT32)
    above, below = (
        d.cast(d.op(test, None, BOOL, X=op.x, Y=zero), FLOAT32)
        for test in ("greater_than", "less_than")
    )
    nans = d.op("scale", {"scale": 0.0}, X=d.op("tanh", X=op.x))  # and zeros, for numbers
    return d.op("elementwise_add", X=d.op("elementwise_sub", X=above, Y=below), Y=nans)


def _special_value(op: Site, d: Draft) -> str | None:
    """Lite has neither isnan nor isinf. Only NaN fails x >= x."""
    if d.dtype(op.x) != FLOAT32:
        return None
    if op.type == "isnan_v2":
        return d.op("logical_not", X=d.op("greater_equal", None, BOOL, X=op.x, Y=op.x))
    largest = d.constant(np.finfo(FLOAT32).max)
    return d.op("greater_than", None, BOOL, X=d.op("abs", X=op.x), Y=largest)


def _to_boolean(op: Site, d: Draft) -> str | None:
    """Lite has no such cast from int64."""
    if (d.dtype(op.x), op.dtype) != (INT64, BOOL):
        return None
    return d.cast(d.cast(op.x, FLOAT32), BOOL)


def _any_or_all(op: Site, d: Draft) -> str | None:
    """Lite cannot read the type in which Paddle 2.6 stores their axes."""
    if op.inputs.keys() != {"x"}:
        return None
    op.becomes("reduce_max" if op.type == "reduce_any" else "reduce_min")
    return d.cast(op.on(d, d.cast(op.x, FLOAT32), FLOAT32, in_dtype=-1, out_dtype=-1), BOOL)


def _of_a_scalar(op: Site, d: Draft) -> str | None:
    """Lite gives garbage for a reduction of a scalar."""
    is_same = d.types[op.x].dims == () and op.result is not None and op.result.dims == ()
    return d.cast(op.x, op.dtype) if is_same else None


def _arg_extreme(op: Site, d: Draft) -> str | None:
    """Lite ignores `flatten`, and has no arg_min."""
    if op.attr("flatten"):
        ones = [1] * len(d.dims(op.x)) if op.attr("keepdims") else []
        place = op.on(d, d.op("reshape2", {"shape": [-1]}, X=op.x), flatten=False, axis=0)
        return d.op("reshape2", {"shape": ones}, X=place) if op.attr("keepdims") else place
    if op.type == "arg_min" and d.dtype(op.x) == FLOAT32:
        op.becomes("arg_max")
        return op.on(d, negated(d, op.x))
    return None


def _smallest(op: Site, d: Draft) -> str | None:
    """Lite ignores `largest`."""
    if op.attr("largest") or op.dtype != FLOAT32 or not d.dims(op.x):
        return None
    x, (indices,) = op.x, op.outputs["indices"]
    last = d.op("fill_any_like", {"value": -1.0, "dtype": code_of(FLOAT32)}, X=x)
    last = d.op("elementwise_mul", X=last, Y=d.weight(np.array([np.inf], FLOAT32)))
    is_number = d.op("greater_equal", None, BOOL, X=x, Y=x)  # NaN counts as the largest.
    keys = d.op("where", None, FLOAT32, Condition=is_number, X=negated(d, x), Y=last)
    op.on(d, keys, largest=True)
    return d.op("take_along_axis", {"Axis": op.attr("axis")}, Input=x, Index=indices)


def _norm(op: Site, d: Draft) -> None:
    """Lite's p_norm is right only for a 2-norm along one axis."""
    if op.attr("porder") != 2 or op.attr("asvector"):
        raise InParts


def _large_integer(op: Site, d: Draft) -> str | None:
    """Lite fills with the float32 in `value`, where Paddle reads the text."""
    if op.dtype not in (INT32, INT64) or "valuetensor" in op.inputs or not op.attr("str_value"):
        return None
    text = op.attr("str_value")
    if not text.lstrip("-").isdigit() or float(FLOAT32.type(op.attr("value"))) == int(text):
        return None
    number = np.array(int(text), INT64).astype(op.dtype)
    if op.result is not None and op.result.constant is not None:
        return d.op("assign", X=d.weight(np.array(op.result.constant)))
    zeros = d.variable(op.type, TensorType(op.dtype, None))
    op.outputs = {"": [zeros]}
    op.set(value=0.0, str_value="0")
    write_whole(op, d)
    return d.op("elementwise_add", X=zeros, Y=d.weight(number))


WORKAROUNDS: list[tuple[str, Workaround]] = [
    (f"{_COMPARISONS} {_ON_ONEDNN} {_OTHER_BINARY}", _scalars),
    ("where", _choice_of_scalars),
    ("equal not_equal", _infinity),
    (_COMPARISONS, _booleans),
    (_COMPARISONS, _two_shapes),
    (" ".join(_AS_ARITHMETIC), _logical),
    ("elementwise_div", _small_dividend),
    ("matmul matmul_v2", _broadcast_factor),
    ("elementwise_floordiv", _floor_division),
    ("abs square pow", _on_integers),
    ("clip", _clip),
    ("abs clip gelu leaky_relu relu sigmoid sqrt tanh", _after_arithmetic),
    ("fill_constant", _undefined_marker),
    ("scale", _scale),
    ("scale", _copy_in_a_loop),
    ("pow", _power),
    ("sign", _sign),
    ("isnan_v2 isinf_v2", _special_value),
    ("cast", _to_boolean),
    ("reduce_any reduce_all", _any_or_all),
    ("reduce_sum reduce_prod reduce_mean reduce_max reduce_min", _of_a_scalar),
    ("arg_max arg_min", _arg_extreme),
    ("top_k_v2", _smallest),
    ("p_norm", _norm),
    ("fill_constant", _large_integer),
    (_LACKED, in_parts),
]
