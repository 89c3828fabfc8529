"""Lower a program of either kind."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from oarlock.core.types import Shape
from oarlock.formats import AnyProgram
from oarlock.formats.program import Program
from oarlock.lower import driver
from oarlock.lower.boundary import Lowered


def lower_program(program: AnyProgram, input_shapes: Mapping[str, Shape] | None = None) -> Lowered:
    if isinstance(program, Program):
        return driver.lower(program, input_shapes)
    from oarlock.lower.onnx.driver import lower_onnx  # importing onnx is slow

    return lower_onnx(program, input_shapes or {})


def count_unsupported(program: AnyProgram) -> Counter[str]:
    if isinstance(program, Program):
        return driver.unsupported_ops(program)
    from oarlock.lower.onnx.driver import unsupported_onnx_ops

    return unsupported_onnx_ops(program)
