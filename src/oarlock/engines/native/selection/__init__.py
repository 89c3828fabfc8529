"""For each core op that has kernels: which ones to launch, and how to lay out its tensors."""

from oarlock.engines.native.selection import (
    checks,
    conv,
    conv_transpose,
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
    "matmul",
    "movement",
    "recurrent",
    "reduction",
    "sampling",
]
