"""`oarlock compile`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from oarlock.cli._options import (
    ModelPath,
    Params,
    Precision,
    option,
    parse_precision,
    shapes_by_name,
)
from oarlock.cli._terminal import complain, quantity, say
from oarlock.cli.convert import read_sample, split_names
from oarlock.errors import InputError
from oarlock.formats.read import read_model
from oarlock.model.cut import cut
from oarlock.pipeline.inputs.paths import as_text


def command(
    model: ModelPath,
    output: Annotated[Path, option("DIR", "The folder to write to.", "--output", "-o")],
    name: Annotated[str, option("NAME", "Names the files and the C functions.")] = "model",
    target: Annotated[
        str | None,
        option(
            "CPU-SYSTEM",
            "x86_64 or aarch64, then linux, android, windows or macos. By default, this machine.",
        ),
    ] = None,
    input_shape: Annotated[
        list[str] | None,
        option("[NAME=]DIMS", "An input's sizes or ranges, such as x=1,3,48,16..3200. Repeatable."),
    ] = None,
    precision: Precision = "float32",
    variant: Annotated[
        list[str] | None,
        option("NAME,...", "Keep only the code and weights for these instructions, such as avx2."),
    ] = None,
    outputs: Annotated[
        list[str] | None, option("NAME,...", "End the model at these tensors.")
    ] = None,
    sample: Annotated[
        list[str] | None,
        option("[NAME=]FILE", "Verify on this .npy or .npz file, not generated input.", "--input"),
    ] = None,
    verify: Annotated[
        bool, typer.Option(help="Link and run the library beside the source, and compare.")
    ] = True,
    params: Params = None,
) -> None:
    """Compile a model to an object file and a C header, which need no Python."""
    # Importing LLVM is slow.
    from oarlock.engines.native.library.platforms import Platform
    from oarlock.engines.native.library.sources import build_line
    from oarlock.model.c_library import LibraryRequest, write_library
    from oarlock.model.write_guard import WriteGuard

    where = Platform.named(target or str(Platform.here()))
    program = read_model(model, params)
    program = cut(program, split_names(outputs)) if outputs else program
    names = [port.name for port in program.inputs]
    typed = shapes_by_name(list(map(as_text, input_shape or ())), names)
    shapes = {each: _parse_ranges(dims) for each, dims in typed.items()}
    arrays, files = read_sample(program, sample) if sample else (None, ())
    variants = [each.lower() for each in split_names(variant or ())]
    request = LibraryRequest(
        name, where, shapes, parse_precision(precision), variants, verify, arrays
    )
    built, verdicts = write_library(program, output, request, WriteGuard([program], files))

    for rule in built.rules:
        complain(rule, "note")
    path = output / f"{name}.o"
    sizes = built.weight_bytes, path.stat().st_size - built.weight_bytes
    weights, code = (quantity(size, "B") for size in sizes)
    say(f"wrote {path} for {where}: {weights} of weights, and {code} of code and plans")
    say(f"wrote {name}.h and {name}_example.c. Build with: {build_line(name, where)}")
    for each, verdict in verdicts.items():
        say(f"{'verified' if verdict.verified else 'not verified'} on {each}: {verdict.summary}")


def _parse_ranges(text: str) -> tuple[range, ...]:
    ranges = []
    for part in filter(None, re.split(r"\s*[,x\u00d7]\s*", text.strip("[]() "))):
        found = re.fullmatch(r"([0-9]{1,9})(?:\s*\.\.\s*([0-9]{1,9}))?", part)
        if not found or int(found[1]) > int(found[2] or found[1]):
            raise InputError(
                f"expected sizes or rising ranges such as 1,3,48,16..3200, got {text!r}"
            )
        ranges.append(range(int(found[1]), int(found[2] or found[1]) + 1))
    return tuple(ranges)
