"""What the name of an op's Lite kernel says about it."""

from __future__ import annotations

from oarlock.formats.program import LITE_KERNEL, Operation

_INT8_PRECISION = "2"


def kernel_alias(operation: Operation) -> str:
    return _field(operation, 1)


def has_int8_kernel(operation: Operation) -> bool:
    return _field(operation, 3) == _INT8_PRECISION


def _field(operation: Operation, index: int) -> str:
    fields = str(operation.attrs.get(LITE_KERNEL)).split("/")
    return fields[index] if len(fields) == 5 else ""
