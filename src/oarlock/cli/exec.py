"""`oarlock exec`: run a program with drop-in replacements for Paddle."""

import os
import shutil
import subprocess
import sys
from typing import Annotated

import typer

from oarlock import compat
from oarlock.cli._options import parse_precision, settle_precision
from oarlock.compat.precision import VARIABLE
from oarlock.errors import InputError

SETTINGS = {"ignore_unknown_options": True, "allow_interspersed_args": False}


def command(
    program: Annotated[
        list[str],
        typer.Argument(
            metavar="PROGRAM [ARGUMENT]...",
            help="A script, -m MODULE, -c CODE, or an installed command such as paddleocr.",
        ),
    ],
    precision: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="float32, bfloat16 or int8, whatever the program asks for."
        ),
    ] = None,
    onnxruntime: Annotated[
        bool, typer.Option("--onnxruntime", help="Replace ONNX Runtime's sessions too.")
    ] = False,
) -> None:
    """Run a Python program with Oarlock in the place of Paddle.

    In the program and its child processes, paddle.inference, paddle.fluid, paddlelite and
    paddle2onnx are Oarlock's drop-in replacements.
    """
    compat.install(onnxruntime)
    line = _command_line(program)
    if precision is not None:
        # Settled here, so that none of the program's processes repeats the note.
        os.environ[VARIABLE] = settle_precision(parse_precision(precision))
    if os.name == "nt":  # Its exec starts a new process and returns to the shell at once.
        raise typer.Exit(subprocess.call(line))
    # Becoming the program leaves its signals, tracebacks and exit status as they always were.
    os.execv(line[0], line)


def _command_line(program: list[str]) -> list[str]:
    first = program[0]
    if first.startswith("-") or os.path.isfile(first):
        return [sys.executable, *program]
    if first == "paddle2onnx":  # Its shim on the PATH is a script that Windows cannot start.
        return [sys.executable, "-m", "oarlock", *program]
    # This environment's commands count even if it has not been activated.
    found = shutil.which(first) or shutil.which(first, path=os.path.dirname(sys.executable))
    if found and not os.path.isfile(os.path.join(first, "__main__.py")):
        return [found, *program[1:]]
    if not os.path.isdir(first):
        raise InputError(f"{first} is neither a script nor an installed command")
    return [sys.executable, *program]
