"""`paddle2onnx.export`, with the parameters of releases 1.0 to 2.1."""

from __future__ import annotations

import inspect
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from oarlock.compat.absent import inference_only
from oarlock.errors import InputError, UnsupportedError
from oarlock.formats.read import AnyProgram, read_model
from oarlock.model.conversion import convert_to_file

__version__ = "2.1.0"  # the release whose API is offered

_BACKENDS = ("onnxruntime", "tensorrt", "rknn", "others")
_OLD_NAMES = {"model_file": "model_filename", "params_file": "params_filename"}
# Release 2 put dist_prim_all at this position, which moved the parameters after it.
_INSERTED_AT = 5
_CUSTOM_OPS_IN_RELEASE_1 = 9


class _ArgumentError(InputError, TypeError):
    """Programs catch the TypeError to try another release's arguments."""


def export(*arguments: Any, **keywords: Any) -> bytes | None:
    """Write the ONNX model to `save_file`, or return its bytes if there is none."""
    # Up to custom_op_info all are flags that change nothing. From there its type tells the order.
    if len(arguments) > _CUSTOM_OPS_IN_RELEASE_1 and not isinstance(
        arguments[_CUSTOM_OPS_IN_RELEASE_1], int
    ):
        arguments = (*arguments[:_INSERTED_AT], False, *arguments[_INSERTED_AT:])
    keywords = {_OLD_NAMES.get(name, name): value for name, value in keywords.items()}
    try:
        inspect.signature(_export).bind(*arguments, **keywords)
    except TypeError as error:
        raise _ArgumentError(f"paddle2onnx.export: {error}") from None
    return _export(*arguments, **keywords)


def _export(
    model_filename: str,
    params_filename: str | None = "",
    save_file: str | None = None,
    opset_version: int = 7,
    auto_upgrade_opset: bool = True,
    dist_prim_all: bool = False,
    verbose: bool = False,
    enable_onnx_checker: bool = True,
    enable_experimental_op: bool = True,
    enable_optimize: bool = True,
    custom_op_info: Mapping[str, Any] | None = None,
    deploy_backend: str = "onnxruntime",
    calibration_file: str = "",
    external_file: str | None = "",
    export_fp16_model: bool = False,
    optimize_tool: str | None = None,
    *,
    input_shape_dict: Mapping[str, Sequence[int]] | None = None,
    output_names: Sequence[str] | Mapping[str, str] | None = None,
) -> bytes | None:
    if deploy_backend not in _BACKENDS:
        raise InputError(f"deploy_backend is one of {', '.join(_BACKENDS)}, got {deploy_backend!r}")
    program = read_model(model_filename, params_filename or None)
    if deploy_backend == "tensorrt":
        warnings.warn("no calibration file is written; any scales are in the model", stacklevel=3)
    options: dict[str, Any] = {
        "input_shapes": input_shape_dict,
        "output_names": output_names,
        "strict_opset": not auto_upgrade_opset,
        "fp16": bool(export_fp16_model),
        "data_name": Path(external_file).name if external_file else None,
        "custom_ops": custom_op_info,
    }
    if save_file is not None:
        _save(program, Path(save_file), opset_version, **options)
        return None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        _save(program, path, opset_version, **options)
        if len(list(path.parent.iterdir())) > 1:
            raise InputError("the model is too large for one ONNX file: give save_file")
        return path.read_bytes()


def c_paddle_to_onnx(
    model_file: str,
    params_file: str = "",
    save_file: str | None = None,
    opset_version: int = 7,
    *arguments: Any,
    **keywords: Any,
) -> bytes | None:
    return export(model_file, params_file, save_file, opset_version, *arguments, **keywords)


def program2onnx(
    model_dir: str,
    save_file: str,
    model_filename: str | None = None,
    params_filename: str | None = None,
    opset_version: int = 9,
    enable_onnx_checker: bool = False,
    operator_export_type: str = "ONNX",
    input_shape_dict: Mapping[str, Sequence[int]] | None = None,
    output_names: Sequence[str] | Mapping[str, str] | None = None,
    auto_update_opset: bool = True,
) -> None:
    if operator_export_type != "ONNX":
        raise UnsupportedError(f"operator_export_type {operator_export_type!r} is not supported")
    params = Path(model_dir, params_filename) if params_filename else None
    _save(
        read_model(Path(model_dir, model_filename or ""), params),
        Path(save_file),
        opset_version,
        input_shapes=input_shape_dict,
        output_names=output_names,
        strict_opset=not auto_update_opset,
    )


def dygraph2onnx(*_: Any, **__: Any) -> NoReturn:
    raise inference_only("paddle2onnx.dygraph2onnx")


def _save(program: AnyProgram, path: Path, opset: int, **options: Any) -> None:
    for notice in convert_to_file(program, path, opset, **options).warnings:
        warnings.warn(notice, stacklevel=4)
