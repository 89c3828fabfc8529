"""Float16 and bfloat16 tensors are held and computed in float32."""

from __future__ import annotations

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.elementwise import Cast
from oarlock.core.types import FLOAT32, DType
from oarlock.frontends.common import bfloat16

_FLOAT16: DType = np.dtype("float16")


def held_as(dtype: DType) -> DType:
    return FLOAT32 if dtype == _FLOAT16 else bfloat16.core_dtype(dtype)


def cast_to(g: Builder, x: Value, dtype: DType) -> Value:
    """An explicit cast to a 16-bit float does round, though the result is held in float32."""
    if dtype == _FLOAT16:
        return g.cast(g.cast(x, _FLOAT16), FLOAT32)
    y = g.cast(x, held_as(dtype))
    return y if y.dtype == dtype else bfloat16.rounded(g, y, truncates=False)


def unrounded(x: Value) -> Value:
    """x as it was before a cast to float16. A matmul or convolution only gains accuracy by it."""
    narrow = (
        x.producer.inputs[0].producer if x.producer and x.producer.op == Cast(FLOAT32) else None
    )
    if narrow and narrow.op == Cast(_FLOAT16) and narrow.inputs[0].dtype == FLOAT32:
        return narrow.inputs[0]
    return x
