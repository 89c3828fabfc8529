"""The `oarlock` command.

Each subcommand is a module with a function `command` and, if it needs them, click's context
settings in `SETTINGS`.
"""

import importlib
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Annotated

import typer

from oarlock._version import __version__
from oarlock.cli._repeats import CommandWithoutRepeats
from oarlock.cli._signals import unwinding_when_terminated
from oarlock.cli._terminal import checked_output, complain, tolerate_any_text
from oarlock.errors import OarlockError

COMMANDS = [
    "ocr",
    "run",
    "serve",
    "models",
    "inspect",
    "bench",
    "convert",
    "compile",
    "quantize",
    "paddle2onnx",
    "exec",
    "ops",
    "compare",
]
_OWN_SIGNALS = {"serve", "exec"}  # The server handles them, and so may a user's program.


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its status."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    tolerate_any_text()
    # Importing only the command that was asked for keeps the start fast.
    asked = [name for name in arguments[:1] if name in COMMANDS]
    signals = nullcontext() if _OWN_SIGNALS.intersection(asked) else unwinding_when_terminated()
    try:
        with signals, checked_output():
            _app(asked or COMMANDS)(arguments, prog_name="oarlock")
    except OarlockError as error:
        complain(str(error))
        sys.exit(1)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        sys.exit(1)
    except OSError as error:
        place = "" if error.filename is None else f"{os.fsdecode(error.filename)}: "
        complain(f"{place}{error.strerror or error}")
        sys.exit(1)


def _app(names: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name in names:
        module = importlib.import_module(f"oarlock.cli.{name}")
        settings = getattr(module, "SETTINGS", None)
        app.command(name, cls=CommandWithoutRepeats, context_settings=settings)(module.command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"oarlock {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Run, inspect and convert PaddlePaddle models with no Paddle installed."""
