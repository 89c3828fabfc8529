"""The core has no bfloat16 dtype. Such a tensor is a float32 one whose elements are rounded."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.bfloat16 import RoundToBfloat16
from oarlock.core.types import FLOAT32, DType
from oarlock.formats.program import Variable


def is_bfloat16(variable: Variable | None) -> bool:
    return variable is not None and variable.dtype is not None and _is_narrow(variable.dtype)


def core_dtype(dtype: DType) -> DType:
    """The core's dtype for a file's dtype."""
    return FLOAT32 if _is_narrow(dtype) else dtype


def _is_narrow(dtype: DType) -> bool:
    return dtype.type.__name__ == "bfloat16"  # `dtype.name` is slow, and every result is asked


def rounded(g: Builder, x: Value, truncates: bool) -> Value:
    is_rounded = x.producer is not None and isinstance(x.producer.op, RoundToBfloat16)
    if is_rounded or x.dtype != FLOAT32 or x.type.is_list:
        return x
    return g.emit(RoundToBfloat16(truncates), x)
