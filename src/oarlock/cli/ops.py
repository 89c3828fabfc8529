"""`oarlock ops`."""

import json
from typing import Annotated

import typer

from oarlock.cli._terminal import say, say_table
from oarlock.errors import InputError
from oarlock.frontends.catalog import catalog, onnx_catalog


def command(
    word: Annotated[str, typer.Argument(help="Only the ops whose names hold this.")] = "",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the supported ops, with the spellings that each is read in.

    "legacy" is that of .pdmodel, __model__ and Lite's .nb files; "pir" that of .json files;
    "onnx" that of .onnx files.
    """
    spellings: dict[str, list[str]] = {}
    for entry in catalog() + onnx_catalog():
        if word.lower() in entry.name.lower():
            spellings[entry.name] = sorted({*spellings.get(entry.name, ()), entry.spelling})
    if not spellings:
        raise InputError(f"no supported op has {word!r} in its name")
    if as_json:
        print(json.dumps(spellings, indent=2))
        return
    say_table((name, ", ".join(found)) for name, found in spellings.items())
    say(f"{len(spellings)} op{'s' * (len(spellings) > 1)}")
