"""The precision in which a shim's predictor runs."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Collection
from functools import cache

from oarlock.core.ops.conv import Conv, ConvTranspose
from oarlock.core.ops.matmul import MatMul
from oarlock.core.ops.quantize import Dequantize
from oarlock.engines.precision import usable_precision
from oarlock.engines.protocol import FALLBACK_NOTICE, PRECISIONS
from oarlock.errors import InputError
from oarlock.model import Model
from oarlock.model.model import graph_of

VARIABLE = "OARLOCK_EXEC_PRECISION"  # carries `oarlock exec --precision` to every process


def chosen_precision(programs_own: str = "float32") -> str:
    """That of `oarlock exec --precision` if it was given, or else the program's own."""
    chosen = os.environ.get(VARIABLE, "").lower() or programs_own
    if chosen not in PRECISIONS:
        raise InputError(f"{VARIABLE} is one of {', '.join(PRECISIONS)}, not {chosen!r}")
    return chosen


def cpu_precision(model: Model, chosen: str, bfloat16_ops: Collection[str] = ()) -> str:
    """`bfloat16_ops`, if there are any, are the only op types that may run in bfloat16."""
    if chosen != "bfloat16":
        return chosen
    if bfloat16_ops and (left_out := _gemm_op_types(model).difference(bfloat16_ops)):
        warnings.warn(
            f"Config.set_bfloat16_op leaves out {', '.join(sorted(left_out))}, but Oarlock uses "
            "bfloat16 for all convolutions and matmuls or for none, so float32 is used",
            stacklevel=5,
        )
        return "float32"
    if usable_precision(chosen) == chosen:
        return chosen
    _note_fallback_once()
    return "float32"


def is_quantized(model: Model) -> bool:
    return any(isinstance(node.op, Dequantize) for node in graph_of(model).walk())


def _gemm_op_types(model: Model) -> set[str]:
    layers = (n for n in graph_of(model).walk() if isinstance(n.op, Conv | ConvTranspose | MatMul))
    return {node.describe().partition(" ")[0] for node in layers}


@cache
def _note_fallback_once() -> None:
    print(f"note: {FALLBACK_NOTICE}", file=sys.stderr)
