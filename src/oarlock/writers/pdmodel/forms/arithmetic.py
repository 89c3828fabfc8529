"""Arithmetic, comparisons and reductions."""

from __future__ import annotations

from oarlock.core.types import BOOL, INT32, TensorType
from oarlock.formats.program import code_of
from oarlock.writers.pdmodel.draft import Draft, NoLegacyForm
from oarlock.writers.pdmodel.whole import Form, PendingOp, write_into_new

_OTHER_MEANING = "Paddle 2.6 gives it another meaning"


def _promote(op: PendingOp, d: Draft) -> None:
    """PIR casts inside an op, where the legacy ops take one dtype."""
    for slot in ("x", "y", "min", "max"):
        if op.is_pir and slot in op.inputs:
            op.inputs[slot] = [d.cast(op.operand(slot), op.dtype)]


def _binary(op: PendingOp, d: Draft) -> None:
    _promote(op, d)
    if op.dtype == BOOL:
        raise NoLegacyForm("Paddle 2.6 does no arithmetic on booleans")
    truncates = op.dtype.kind in "iu" and (op.dialect == "lite" or op.release < (2, 6))
    if op.type == "elementwise_floordiv" and truncates:
        op.type = "elementwise_div"
    elif op.type == "elementwise_mod" and op.dtype.kind in "iu" and op.release < (2,):
        raise NoLegacyForm(_OTHER_MEANING)
    elif op.is_pir:
        _channel_vector(op, d)


def _channel_vector(op: PendingOp, d: Draft) -> None:
    """Optimizers fold a bias into the layer before it only if it is a vector."""
    known, dims = d.contents(op.operand("y")), d.types[op.operand("x")].dims
    if known is not None and dims and known.ndim == len(dims) > 2 and known.shape[1] == known.size:
        op.inputs["y"] = [d.weight(known.reshape(-1))]
        op.set(axis=1)


def _comparison(op: PendingOp, d: Draft) -> None:
    x, y = (d.types[op.operand(slot)] for slot in "xy")
    is_placed = op.attrs.get("axis", -1) != -1 and x.rank != y.rank
    # How near two floats must be to count as equal has changed twice.
    is_near = op.type in ("equal", "not_equal") and x.dtype.kind == "f"
    if is_placed or x.dtype != y.dtype or (is_near and not (2,) <= op.release < (3, 1)):
        raise NoLegacyForm(_OTHER_MEANING)
    op.set(axis=-1)


def _logical(op: PendingOp, d: Draft) -> None:
    op.inputs = {slot: [d.cast(names[0], BOOL)] for slot, names in op.inputs.items()}


def _bitwise(op: PendingOp, d: Draft) -> None:
    if op.dtype == BOOL:  # More readers know the logical ops.
        op.type = op.type.replace("bitwise", "logical")


def _changed_in_3_1(op: PendingOp, d: Draft) -> None:
    if op.release >= (3, 1):
        raise NoLegacyForm(_OTHER_MEANING)


def _rounding(op: PendingOp, d: Draft) -> str | None:
    if d.dtype(op.operand("x")).kind != "f":
        return d.cast(op.operand("x"), op.dtype)
    if op.type == "round":
        _changed_in_3_1(op, d)
    return None


def _weighted_loss(op: PendingOp, d: Draft) -> None:
    if op.is_pir and "posweight" in op.inputs:
        raise NoLegacyForm(_OTHER_MEANING)


def _cast(op: PendingOp, d: Draft) -> str:
    return d.cast(op.operand("x"), op.dtype)


def _scale(op: PendingOp, d: Draft) -> None:
    known = d.contents(op.operand("scale")) if "scale" in op.inputs else None
    if known is not None and op.dtype.itemsize <= 4 and op.dtype.kind == "f":
        del op.inputs["scale"]
        op.set(scale=known.item())


def _reduction(op: PendingOp, d: Draft) -> None:
    axes = d.contents(op.operand("dim")) if "dim" in op.inputs else op.attrs.get("dim", [])
    if axes is not None and not isinstance(axes, int) and (op.is_pir and not len(axes)):
        op.inputs.pop("dim", None)
        op.set(dim=[], reduce_all=True)
    op.take("dtype")
    if op.type == "reduce_mean" and d.dtype(op.operand("x")).kind in "biu":
        raise NoLegacyForm("Paddle 2.6 takes no mean of integers")
    op.inputs["x"] = [d.cast(op.operand("x"), op.dtype)]
    # Left to itself, it sums int32 as int64.
    code = code_of(op.dtype) if op.type == "reduce_sum" and op.dtype.kind != "f" else -1
    op.set(in_dtype=code, out_dtype=code)


def _range(op: PendingOp, d: Draft) -> None:
    op.take("dtype")
    is_to_a_size = op.operand("end") in d.int32_copies and d.contents(op.operand("start")) == 0
    for slot, (name,) in op.inputs.items():
        op.inputs[slot] = [d.vector(d.cast(name, op.dtype))]
    if not op.is_pir:
        return
    # Paddle 3 gives nothing where the step leads away from the end, and 2.6 stops with an error.
    start, end, step = map(op.operand, ("start", "end", "step"))
    known = d.contents(step)
    if is_to_a_size and known is not None and known > 0:
        return
    ends = {kind: d.op(f"elementwise_{kind}", X=end, Y=start) for kind in ("max", "min")}
    if known is not None:
        op.inputs["end"] = [ends["max" if known > 0 else "min"]]
    else:
        rises = d.op("greater_than", dtype=BOOL, X=step, Y=d.constant([0], op.dtype))
        op.inputs["end"] = [
            d.op("where", None, op.dtype, Condition=rises, X=ends["max"], Y=ends["min"])
        ]


def _linspace(op: PendingOp, d: Draft) -> None:
    op.set(dtype=code_of(op.dtype))
    op.inputs["num"] = d.sizes(op.inputs["num"])


def _matrix_rank(op: PendingOp, d: Draft) -> str:
    if "toltensor" in op.inputs and op.is_pir:
        op.set(use_default_tol=False)
    return d.cast(write_into_new(op, d, TensorType(INT32, None)), op.dtype)


def _dot(op: PendingOp, d: Draft) -> None:
    """Before 2.5 it kept the axis that it sums over."""
    dims = d.types[op.operand("x")].dims
    if op.release < (2, 5) and (
        dims is None or len((op.result and op.result.dims) or ()) == len(dims)
    ):
        raise NoLegacyForm(_OTHER_MEANING)


FORMS: dict[str, Form] = {
    "elementwise_add elementwise_sub elementwise_mul elementwise_div elementwise_pow "
    "elementwise_max elementwise_min elementwise_mod elementwise_floordiv elementwise_fmax "
    "elementwise_fmin elementwise_heaviside": _binary,
    "pow clip cumsum cumprod logcumsumexp sqrt rsqrt exp log sin cos tan atan reciprocal": _promote,
    "equal not_equal less_than less_equal greater_than greater_equal": _comparison,
    "logical_and logical_or logical_xor logical_not": _logical,
    "bitwise_and bitwise_or bitwise_xor bitwise_not": _bitwise,
    "hard_shrink": _changed_in_3_1,
    "floor ceil round trunc": _rounding,
    "sigmoid_cross_entropy_with_logits": _weighted_loss,
    "cast": _cast,
    "scale": _scale,
    "reduce_sum reduce_mean reduce_prod reduce_max reduce_min reduce_amax reduce_amin "
    "reduce_all reduce_any frobenius_norm": _reduction,
    "range": _range,
    "linspace": _linspace,
    "matrix_rank": _matrix_rank,
    "dot": _dot,
}
