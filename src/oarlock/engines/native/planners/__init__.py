"""For each core op that has kernels: how to lay out its tensors and which kernels to launch."""

from oarlock.engines.native.planners import conv, matmul, movement, reduction, sampling

__all__ = ["conv", "matmul", "movement", "reduction", "sampling"]
