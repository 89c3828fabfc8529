"""`oarlock convert`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oarlock.cli._options import ModelPath, Params, parse_shapes
from oarlock.cli._terminal import complain, quantity, say
from oarlock.errors import InputError
from oarlock.formats.read import AnyProgram, read_model
from oarlock.pipeline.inputs.paths import as_text

if TYPE_CHECKING:
    from oarlock.model.verification import Saved


def command(
    model: ModelPath,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help="The .onnx or .pdmodel file to write."),
    ],
    opset: Annotated[
        int | None,
        typer.Option(metavar="N", help="From 7 up; 17 by default. Raised if an op needs more."),
    ] = None,
    strict_opset: Annotated[
        bool, typer.Option("--strict-opset", help="Fail instead of raising the opset.")
    ] = False,
    input_shape: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]DIMS",
            help="An input's dims, with -1 if dynamic, such as x=1,3,-1,-1. May be repeated.",
        ),
    ] = None,
    outputs: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME,...", help="End the model at these tensors."),
    ] = None,
    before_nms: Annotated[
        bool, typer.Option("--before-nms", help="End a detector at its boxes and scores.")
    ] = False,
    output_names: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[OLD=]NEW,...", help="Rename the outputs: all in order, or some by name."
        ),
    ] = None,
    fp16: Annotated[
        bool, typer.Option("--fp16", help="Use float16 inside. Inputs and outputs stay float32.")
    ] = False,
    sample: Annotated[
        list[str] | None,
        typer.Option(
            "--input",
            metavar="[NAME=]FILE",
            help="Verify on this .npy or .npz file instead of generated input. May be repeated.",
        ),
    ] = None,
    verify: Annotated[
        bool, typer.Option(help="Run the result beside the source, and compare.")
    ] = True,
    verify_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RUNTIME,...",
            help="Also run the result on openvino or opencv, where they are installed.",
        ),
    ] = None,
    params: Params = None,
) -> None:
    """Convert a model to ONNX or to Paddle 2's .pdmodel, and check the result."""
    from oarlock.model.before_nms import without_nms
    from oarlock.model.conversion import convert_to_file  # importing onnx is slow
    from oarlock.model.cut import cut
    from oarlock.model.saving import is_pdmodel_name, save_pdmodel
    from oarlock.model.write_guard import WriteGuard

    if outputs and before_nms:
        raise InputError("--outputs and --before-nms both say where the model ends; give one")
    program = read_model(model, params)
    input_names = [port.name for port in program.inputs]
    headless = without_nms(program) if before_nms else None
    if headless:
        program = headless.program
    elif outputs:
        program = cut(program, split_names(outputs))
    kept = [port.name for port in program.inputs]
    shapes = parse_shapes([as_text(text) for text in input_shape or ()], kept)
    dropped = [name for name in input_names if name not in kept]
    inputs, input_files = read_sample(program, sample) if sample else (None, ())
    options: dict[str, Any] = {
        "input_shapes": shapes,
        "output_names": _renaming(split_names(output_names)) if output_names else None,
        "verified": verify,
        "inputs": inputs,
        "peers": [name.lower() for name in split_names(verify_on or ())],
        "guard": WriteGuard([program], input_files),
    }
    if is_pdmodel_name(output):
        for_onnx = {"--opset": opset is not None, "--strict-opset": strict_opset, "--fp16": fp16}
        if given := [flag for flag, is_given in for_onnx.items() if is_given]:
            raise InputError(f"{given[0]} is for ONNX, not for a .pdmodel file")
        saved = save_pdmodel(program, output, **options)
    else:
        saved = convert_to_file(
            program, output, opset, strict_opset=strict_opset, fp16=fp16, **options
        )
    report(output, saved)
    if headless:
        for line in headless.describe(shapes):
            say(line)
        if dropped:
            say(f"left out the inputs that nothing reads now: {', '.join(dropped)}")


def report(path: Path, saved: "Saved") -> None:
    from oarlock.model.peers import PEERS

    for notice in saved.notices:
        complain(notice, "note")
    if saved.opset is None:
        weights = path.resolve().with_suffix(".pdiparams")
        say(f"wrote {path} and {weights.name}: {quantity(weights.stat().st_size, 'B')} of weights")
    else:
        say(f"wrote {path}: opset {saved.opset}, {quantity(path.stat().st_size, 'B')}")
        say("ONNX checker: passed")
    others = {f" on {PEERS[name].title}": found for name, found in saved.peer_verdicts.items()}
    for place, verdict in {"": saved.verdict, **others}.items():
        say(f"{'verified' if verdict.verified else 'not verified'}{place}: {verdict.summary}")


def split_names(texts: Sequence[str]) -> list[str]:
    return [name.strip() for text in texts for name in as_text(text).split(",")]


def _renaming(items: list[str]) -> Sequence[str] | Mapping[str, str]:
    pairs = [item.rpartition("=") for item in items]
    if len({bool(sign) for _, sign, _ in pairs}) > 1:
        raise InputError("--output-names takes new names or OLD=NEW pairs, not some of each")
    return {old: new for old, _, new in pairs} if pairs[0][1] else items


def read_sample(program: AnyProgram, files: Sequence[str]) -> tuple[dict[str, Any], Sequence[str]]:
    """Its arrays, and the paths that they come from."""
    from oarlock.pipeline.inputs.sources import find_samples, read_arrays

    names = [port.name for port in program.inputs]
    sample, *others = find_samples(files, names)
    if others or sample.is_image:
        raise InputError("--input takes one .npz or .npy file, or NAME=FILE for each input")
    return read_arrays(sample, sample.read(), names), sample.paths
