"""Chooses the front end for a program."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from oarlock.core.types import Shape
from oarlock.formats.checkpoint import Checkpoint
from oarlock.formats.program import Program
from oarlock.formats.read import AnyProgram
from oarlock.frontends.common.boundary import Lowered
from oarlock.frontends.common.survey import Expansion, Survey
from oarlock.frontends.paddle import driver
from oarlock.frontends.paddle.int8_program import Int8Program, lower_int8


def lower_program(program: AnyProgram, input_shapes: Mapping[str, Shape] | None = None) -> Lowered:
    if isinstance(program, Int8Program):
        return lower_int8(program, input_shapes)
    if isinstance(program, Program):
        return driver.lower(program, input_shapes)
    if isinstance(program, Checkpoint):
        from oarlock.frontends.transformers.driver import lower_checkpoint

        return lower_checkpoint(program)
    from oarlock.frontends.onnx.driver import lower_onnx  # importing onnx is slow

    return lower_onnx(program, input_shapes or {})


def expansions(program: AnyProgram, input_shapes: Mapping[str, Shape]) -> list[Expansion]:
    """What each op lowered to, in order. An op that an optimizer fused has one for each part."""
    if isinstance(program, Program):
        return driver.survey(program, input_shapes)[1].expansions
    if isinstance(program, Checkpoint):
        from oarlock.frontends.transformers.driver import checkpoint_expansions

        return list(checkpoint_expansions(program))
    from oarlock.frontends.onnx.driver import lower_onnx  # importing onnx is slow

    lower_onnx(program, input_shapes, survey := Survey())
    return survey.expansions


def count_unsupported(program: AnyProgram) -> Counter[str]:
    if isinstance(program, Program):
        return driver.unsupported_ops(program)
    if isinstance(program, Checkpoint):
        return Counter()
    from oarlock.frontends.onnx.driver import unsupported_onnx_ops

    return unsupported_onnx_ops(program)
