"""Tests each special instruction against its emulation, before a process first uses it."""

from __future__ import annotations

import warnings
from functools import cache

import numpy as np

from oarlock.core.types import FLOAT32, Array
from oarlock.engines.native.base import memory
from oarlock.engines.native.base.dtypes import UINT8, stored_as
from oarlock.engines.native.base.host import request_tiles
from oarlock.engines.native.base.memory import WeightStore
from oarlock.engines.native.base.target import Budgets, Capability, InstructionSet, Target
from oarlock.engines.native.base.views import View
from oarlock.engines.native.kernels.epilogue import Epilogue
from oarlock.engines.native.kernels.gemm.amx import amx_microkernel
from oarlock.engines.native.kernels.gemm.dots import (
    AMX_BFLOAT16,
    AMX_SIGNED,
    AMX_UNSIGNED,
    BYTE_PAIRS,
    Dot,
)
from oarlock.engines.native.kernels.gemm.launch import launch_gemm
from oarlock.engines.native.kernels.gemm.microkernel import Microkernel
from oarlock.engines.native.kernels.gemm.panels import pack
from oarlock.engines.native.kernels.gemm.vector import vector_microkernel
from oarlock.engines.native.schedule.launches import Launches

# A GEMM with whole tiles and partial ones on every side.
_ROWS, _DEPTH, _COLUMNS = 37, 76, 43


def microkernel_for(
    dot: Dot, target: Target, columns: int | None, depth: int | None, run: int | None
) -> Microkernel:
    """None is a dynamic size. `run` is also None where the right operand is an activation."""
    if dot in (AMX_BFLOAT16, AMX_SIGNED, AMX_UNSIGNED):
        return amx_microkernel(dot, columns, run)
    return vector_microkernel(dot, target, columns, depth, run or 1)


@cache
def is_usable(dot: Dot, target: Target) -> bool:
    """Whether the instruction is present and passes the self-test. A failure warns, once."""
    capability, isa = dot.capability, target.isa
    if capability is None or capability in isa.emulated:
        return True
    if not (isa.has(capability) and target.is_here):
        return isa.has(capability)
    if capability in (Capability.AMX_BFLOAT16, Capability.AMX_INT8) and not request_tiles():
        problem = "the system refused the use of"
    elif not np.array_equal(
        _test_gemm(dot, target, isa), _test_gemm(dot, target, isa.emulating(capability))
    ):
        problem = "a self-test gave wrong results with"
    else:
        return True
    warnings.warn(
        f"{problem} {capability.value} instructions, so slower ones are used", stacklevel=1
    )
    return False


def _test_gemm(dot: Dot, target: Target, isa: InstructionSet) -> Array:
    """Run a small GEMM. Its operands are integers, so even float sums are exact in any order."""
    lowest = 0 if dot.left == UINT8 else -128
    left = (np.arange(_ROWS * _DEPTH) * 89 % 256 + lowest).reshape(_ROWS, _DEPTH)
    right = (np.arange(_DEPTH * _COLUMNS) * 57 % 256 - 128).reshape(1, 1, _DEPTH, _COLUMNS)
    if dot == BYTE_PAIRS:
        right //= 2
    stored = stored_as(left.astype(FLOAT32), dot.left)
    microkernel = microkernel_for(dot, target, _COLUMNS, _DEPTH, _DEPTH)
    panels = pack(right.astype(FLOAT32), microkernel, WeightStore())
    out = memory.empty((_ROWS, _COLUMNS), dot.sums)
    # These budgets keep it to one launch that needs no memory of its own.
    roomy = Budgets.for_caches(target.caches)
    launches = Launches(target._replace(budgets=roomy), threads=1)
    launch_gemm(
        launches, "trial", View.over(stored), panels, Epilogue.into(View.over(out)), row_axes=1
    )
    (launch,) = launches.items
    launch.call.run_now(isa, units=_ROWS)
    return out
