"""`oarlock inspect`."""

import dataclasses
import json

from oarlock.analysis.describe import Description, Dims, PortDescription, describe, describe_outline
from oarlock.cli._options import AsJson, ModelPath, Params, Shapes, parse_shapes
from oarlock.cli._terminal import quantity, say, say_table
from oarlock.errors import InputError, OarlockError
from oarlock.formats import AnyProgram, read_model, read_outline


def command(
    model: ModelPath, shape: Shapes = None, params: Params = None, as_json: AsJson = False
) -> None:
    """Show a model's format, inputs, outputs, ops, size and cost."""
    description = _describe(model, params, shape)
    if as_json:
        print(json.dumps(dataclasses.asdict(description), indent=2))
    else:
        _print(description)


def _describe(model: str, params: str | None, shape: list[str] | None) -> Description:
    try:
        program = read_model(model, params)
    except InputError:
        raise
    except OarlockError as error:
        program, weights = read_outline(model)  # This fails too if the program is at fault.
        return describe_outline(program, weights, str(error), _shapes(program, shape))
    return describe(program, _shapes(program, shape))


def _shapes(program: AnyProgram, shape: list[str] | None) -> dict[str, Dims]:
    return parse_shapes(shape, [port.name for port in program.inputs])


def _print(model: Description) -> None:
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
    if model.problem:
        say()
        say(f"This model cannot run: {model.problem}")


def _weights(model: Description) -> str:
    if model.weight_bytes is None:
        return "unknown"
    return f"{quantity(model.weight_bytes, 'B')}, {model.parameters:,} parameters"


def _cost(model: Description) -> str:
    if model.problem and model.flops is None:
        return "unknown"
    if model.flops is None:
        open_sizes = any(port.dims is None or -1 in port.dims for port in model.inputs)
        return "depends on the input" + ("; try --shape" if open_sizes else "")
    shapes = ", ".join(f"{name}={_dims(dims)}" for name, dims in model.flops_shapes.items())
    return quantity(model.flops, "FLOP") + (f" at {shapes}" if shapes else "")


def _port_row(port: PortDescription) -> tuple[str, ...]:
    ragged = f"LoD level {port.lod_level}" if port.lod_level else ""
    return port.name, port.dtype or "?", _dims(port.dims), ragged


def _dims(dims: tuple[int, ...] | None) -> str:
    return "any rank" if dims is None else str(list(dims))
