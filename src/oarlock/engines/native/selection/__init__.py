"""Kernel selection: for each core op, which kernels to launch and in which layout."""

from oarlock.engines.native.selection import (
    checks,
    conv,
    conv_transpose,
    dynamic_quantize,
    matmul,
    movement,
    recurrent,
    reduction,
    sampling,
)

__all__ = [
    "checks",
    "conv",
    "conv_transpose",
    "dynamic_quantize",
    "matmul",
    "movement",
    "recurrent",
    "reduction",
    "sampling",
]
