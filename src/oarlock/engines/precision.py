"""The precision that a request falls back to on this machine.

Asking before compiling lets a command give one notice, where each `compile` would warn.
"""

from __future__ import annotations


def usable_precision(asked: str) -> str:
    if asked != "bfloat16":
        return asked
    # Importing LLVM is slow.
    from oarlock.engines.native.base.host import current_target
    from oarlock.engines.native.kernels.gemm.choice import multiplies_bfloat16

    return asked if multiplies_bfloat16(current_target()) else "float32"
