"""`oarlock paddle2onnx`: `convert`, by the flags of Paddle2ONNX 1.x and 2.x."""

import ast
from pathlib import Path
from typing import Annotated, Any

import typer

from oarlock._version import __version__
from oarlock.cli._terminal import complain
from oarlock.cli.convert import report
from oarlock.errors import InputError
from oarlock.formats.read import read_model
from oarlock.pipeline.inputs.paths import as_text

_NO_EFFECT = "Accepted, and has no effect."
_BACKENDS = ("onnxruntime", "tensorrt", "rknn", "others")


def _flag(*names: str, metavar: str = "BOOL", about: str = _NO_EFFECT) -> Any:
    return typer.Option(*names, metavar=metavar, help=about)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"oarlock {__version__}")
        raise typer.Exit


def command(
    model_dir: Annotated[
        Path, _flag("--model_dir", "-m", metavar="FOLDER", about="The model's folder.")
    ],
    save_file: Annotated[
        Path, _flag("--save_file", "-s", metavar="FILE", about="The file to write.")
    ],
    model_filename: Annotated[
        str | None, _flag("--model_filename", "-mf", metavar="NAME", about="The program's file.")
    ] = None,
    params_filename: Annotated[
        str | None, _flag("--params_filename", "-pf", metavar="NAME", about="The weights' file.")
    ] = None,
    opset: Annotated[int, _flag("--opset_version", "-ov", metavar="N", about="From 7 up.")] = 9,
    raise_opset: Annotated[
        str, _flag("--enable_auto_update_opset", about="Raise the opset if an op needs more.")
    ] = "True",
    fp16: Annotated[str, _flag("--export_fp16_model", about="Use float16 inside.")] = "False",
    input_shapes: Annotated[
        str, _flag("--input_shape_dict", "-isd", metavar="DICT", about="Dims by input name.")
    ] = "None",
    output_names: Annotated[
        str, _flag("--output_names", "-on", metavar="LIST|DICT", about="New names for outputs.")
    ] = "None",
    data_name: Annotated[
        str | None,
        _flag("--external_filename", metavar="NAME", about="The weights' file, above 2 GB."),
    ] = None,
    backend: Annotated[
        str,
        _flag("--deploy_backend", "-d", metavar="NAME", about="All get the same, standard ONNX."),
    ] = "onnxruntime",
    custom_ops: Annotated[
        str, _flag("--custom_ops", metavar="DICT", about="Node types for Paddle ops.")
    ] = "{}",
    checker: Annotated[
        str, _flag("--enable_onnx_checker", about="The checker always runs.")
    ] = "True",
    calibration: Annotated[str | None, _flag("--save_calibration_file", metavar="FILE")] = None,
    fallback: Annotated[str, _flag("--enable_paddle_fallback")] = "False",
    dev_version: Annotated[str, _flag("--enable_dev_version")] = "True",
    primitives: Annotated[str, _flag("--enable_dist_prim_all")] = "False",
    optimization: Annotated[str, _flag("--enable_optimization")] = "True",
    optimize_tool: Annotated[str | None, _flag("--optimize_tool", metavar="NAME")] = None,
    verbose: Annotated[str, _flag("--enable_verbose")] = "False",
    version: Annotated[
        bool,
        typer.Option(
            "--version", "-v", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Convert a model to ONNX, taking the flags of Paddle2ONNX."""
    from oarlock.model.conversion import convert_to_file  # importing onnx is slow

    if backend not in _BACKENDS:
        raise InputError(f"--deploy_backend is one of {', '.join(_BACKENDS)}, got {backend!r}")
    has_params = params_filename not in (None, "", "None")
    program = read_model(
        model_dir / (model_filename or ""), model_dir / str(params_filename) if has_params else None
    )
    saved = convert_to_file(
        program,
        save_file,
        opset,
        _literal("--input_shape_dict", input_shapes, "a dict", dict),
        strict_opset=not _literal("--enable_auto_update_opset", raise_opset, "True or False", int),
        fp16=bool(_literal("--export_fp16_model", fp16, "True or False", int)),
        output_names=_literal("--output_names", output_names, "a list or a dict", list, dict),
        data_name=data_name,
        custom_ops=_literal("--custom_ops", custom_ops, "a dict", dict),
    )
    if calibration or backend == "tensorrt":
        complain("no calibration file is written; any scales are in the model itself", "note")
    report(save_file, saved)


def _literal(flag: str, text: str, wanted: str, *types: type) -> Any:
    """A Python literal of one of `types`, or None. It is never run as code."""
    text = as_text(text)
    try:
        value = ast.literal_eval({"true": "True", "false": "False"}.get(text, text.strip()))
        if value is None or isinstance(value, types):
            return value
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        pass
    raise InputError(f"{flag} takes {wanted}, written as a Python literal, got {text!r}")
