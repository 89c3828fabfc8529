"""`oarlock inspect`."""

import dataclasses
import json
from collections.abc import Iterator
from typing import Annotated

import typer

from oarlock.analysis.describe import Description, Dims, PortDescription, describe, describe_outline
from oarlock.analysis.listing import ListedOp, Listing, list_declared, list_tensors, narrowed
from oarlock.cli._options import AsJson, ModelPath, Params, Shapes, parse_shapes
from oarlock.cli._terminal import quantity, say, say_table
from oarlock.errors import InputError, OarlockError
from oarlock.formats.read import read_model, read_outline
from oarlock.pipeline.inputs.paths import as_text


def command(
    model: ModelPath,
    shape: Shapes = None,
    params: Params = None,
    as_json: AsJson = False,
    tensors: Annotated[
        bool, typer.Option("--tensors", help="List the ops in order, with their results.")
    ] = False,
    filters: Annotated[
        list[str] | None,
        typer.Option(
            "--filter",
            metavar="TEXT",
            help="List only the ops that have this in their type or a result's name. "
            "May be repeated.",
        ),
    ] = None,
) -> None:
    """Show a model's format, inputs, outputs, ops, size and cost."""
    problem = None
    try:
        program = read_model(model, params)
    except InputError:
        raise
    except OarlockError as error:
        program, unread = read_outline(model)  # This fails too if the program is at fault.
        problem = str(error)
    shapes = parse_shapes(shape, [port.name for port in program.inputs])
    found: Description | Listing
    if tensors or filters:
        found = list_declared(program, problem) if problem else list_tensors(program, shapes)
        if filters:
            found = narrowed(found, program, list(map(as_text, filters)))
    elif problem:
        found = describe_outline(program, unread, problem, shapes)
    else:
        found = describe(program, shapes)
    if as_json:
        print(json.dumps(dataclasses.asdict(found), indent=2))
        return
    if isinstance(found, Listing):
        _print_listing(found)
    else:
        _print_description(found)
    if found.problem:
        say()
        say(f"This model cannot run: {found.problem}")


def _print_listing(listing: Listing) -> None:
    rows = (row for op in listing.ops for row in _op_rows(op))
    say_table([("#", "op", "tensor", "dtype", "shape", "cost"), *rows], align="><<<<>")
    say()
    if listing.problem:
        say("The dtypes and shapes are those that the file declares.")
    elif listing.shapes:
        hint = "; try --shape" * any(-1 in dims for dims in listing.shapes.values())
        say(f"Shapes and costs are at {_shapes(listing.shapes)}{hint}.")


def _op_rows(op: ListedOp) -> Iterator[tuple[object, ...]]:
    """A row for each result. The first also holds the op's number, type and cost."""
    cost = "?" if op.flops is None else quantity(op.flops, "FLOP") if op.flops else ""
    results = [(x.name, x.dtype or "?", _dims(x.dims)) for x in op.results] or [("", "", "")]
    yield op.number, op.type, *results[0], cost if op.supported else "unsupported"
    for result in results[1:]:
        yield "", "", *result, ""


def _print_description(model: Description) -> None:
    say_table(
        [
            ("format", model.format),
            ("written by", model.version or "an unknown release"),
            ("weights", _weights(model)),
            ("cost", _cost(model)),
        ]
    )
    for title, ports in (("inputs", model.inputs), ("outputs", model.outputs)):
        say()
        say(title)
        say_table(map(_port_row, ports), indent=2)
    say()
    say(f"ops ({sum(model.ops.values())})")
    rows = [
        (count, name, "unsupported" if name in model.unsupported_ops else "")
        for name, count in model.ops.items()
    ]
    say_table(rows, align=">", indent=2)


def _weights(model: Description) -> str:
    if model.weight_bytes is None:
        return "unknown"
    return f"{quantity(model.weight_bytes, 'B')}, {model.parameters:,} parameters"


def _cost(model: Description) -> str:
    if model.problem and model.flops is None:
        return "unknown"
    if model.flops is None:
        is_dynamic = any(port.dims is None or -1 in port.dims for port in model.inputs)
        is_dynamic &= not model.format.endswith("checkpoint")  # Its tokens are not counted.
        return "depends on the input" + ("; try --shape" if is_dynamic else "")
    shapes = _shapes(model.flops_shapes)
    return quantity(model.flops, "FLOP") + (f" at {shapes}" if shapes else "")


def _shapes(shapes: dict[str, Dims]) -> str:
    return ", ".join(f"{name}={_dims(dims)}" for name, dims in shapes.items())


def _port_row(port: PortDescription) -> tuple[str, ...]:
    ragged = f"LoD level {port.lod_level}" if port.lod_level else ""
    return port.name, port.dtype or "?", _dims(port.dims), ragged


def _dims(dims: tuple[int, ...] | None) -> str:
    return "any rank" if dims is None else str(list(dims))
