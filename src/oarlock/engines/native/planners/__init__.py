"""For each core op that has kernels: how to lay out its tensors and which kernels to launch."""

from oarlock.engines.native.planners import (
    checks,
    conv,
    matmul,
    movement,
    recurrent,
    reduction,
    sampling,
)

__all__ = ["checks", "conv", "matmul", "movement", "recurrent", "reduction", "sampling"]
