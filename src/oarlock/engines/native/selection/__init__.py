"""Kernel selection: for each core op, which kernels to launch and in which layout."""

from oarlock.engines.native.selection import (
    attention,
    checks,
    conv,
    conv_transpose,
    dynamic_quantize,
    gather,
    matmul,
    movement,
    nms,
    recurrent,
    reduction,
    sampling,
    sequences,
    top_k,
)

__all__ = [
    "attention",
    "checks",
    "conv",
    "conv_transpose",
    "dynamic_quantize",
    "gather",
    "matmul",
    "movement",
    "nms",
    "recurrent",
    "reduction",
    "sampling",
    "sequences",
    "top_k",
]
