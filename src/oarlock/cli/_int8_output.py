"""The model file that `oarlock quantize` writes. `-o` chooses its format."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from oarlock.errors import InputError, UnsupportedError
from oarlock.formats.program import Program
from oarlock.formats.read import AnyProgram, read_model
from oarlock.frontends.paddle.int8_program import Int8Program
from oarlock.model.conversion import convert
from oarlock.model.ports import fixed_shapes
from oarlock.model.saving import is_pdmodel_name, save_pdmodel
from oarlock.model.write_guard import WriteGuard
from oarlock.quantizer.report import Report
from oarlock.staging import errors_naming
from oarlock.writers.pdmodel.from_int8 import translate_int8
from oarlock.writers.pdmodel.translate import translate


def target_file(output: str, source: AnyProgram) -> Path:
    """The file that will hold the program."""
    path = Path(output)
    is_folder = path.is_dir() or output.endswith(("/", os.sep))
    is_onnx = not is_folder and path.suffix.lower() == ".onnx"
    if not (is_onnx or isinstance(source, Program)):
        raise UnsupportedError("an ONNX model cannot be written as a Paddle one; give -o FILE.onnx")
    if is_folder or path.suffix.lower() not in (".onnx", ".pdmodel"):
        if not is_folder and path.suffix[1:].isalpha():
            raise InputError(
                f"{path} is named like a file, but only FILE.onnx and FILE.pdmodel are written. "
                "For a folder, end the name with a slash."
            )
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file; -o takes a folder, FILE.onnx or FILE.pdmodel")
        # PaddleDetection and PaddleSeg look for this name, and PaddleOCR for the other.
        is_model = source.side_files.keys() & {"infer_cfg.yml", "deploy.yaml", "model.yml"}
        path /= "model.pdmodel" if is_model else "inference.pdmodel"
    return path


def check_target(target: Path, source: AnyProgram, guard: WriteGuard) -> None:
    """Refuses now what would otherwise fail after minutes of work."""
    is_pdmodel = is_pdmodel_name(target)
    guard.check_model(target, source, [target.with_suffix(".pdiparams").name] if is_pdmodel else [])
    shapes = fixed_shapes(source, None)
    if is_pdmodel and isinstance(source, Program):
        try:
            translate(source, shapes)
        except UnsupportedError as error:
            raise UnsupportedError(f"{error}\nWrite the int8 model with -o FILE.onnx.") from None


def in_format_of(target: Path, program: AnyProgram, report: Report) -> tuple[AnyProgram, Report]:
    """The int8 program as the file will hold it, and the report for that file."""
    if not isinstance(program, Int8Program):
        return program, report
    if not is_pdmodel_name(target):
        exported = convert(program)
        written = read_model(exported.model.SerializeToString())
        written.side_files = program.side_files
        return written, replace(report, warnings=(*exported.notices, *report.warnings))
    written, notices, left = translate_int8(program, fixed_shapes(program, None))
    layers = tuple(
        replace(x, left_because=x.left_because or "op has no int8 form") if x.name in left else x
        for x in report.layers
    )
    return written, replace(report, layers=layers, warnings=(*notices, *report.warnings))


def save(
    program: AnyProgram, target: Path, sample: dict[str, Any], guard: WriteGuard
) -> tuple[str, ...]:
    """Writes what `in_format_of` gave, and returns the writer's notices."""
    if isinstance(program, Program):
        return save_pdmodel(program, target, inputs=sample, guard=guard).notices
    assert program.files is not None
    with guard.staged_model(target, program) as draft, errors_naming(target):
        draft.write_bytes(program.files.watched.program.data)
    return ()
