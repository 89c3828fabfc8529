"""Arguments that several commands take."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from oarlock.cli._terminal import complain
from oarlock.engines.precision import usable_precision
from oarlock.engines.protocol import FALLBACK_NOTICE, PRECISIONS
from oarlock.errors import InputError
from oarlock.pipeline.option_values import COUNT
from oarlock.pipeline.options import DECLARATIONS, PipelineOptions


def option(metavar: str, purpose: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=purpose, **limits)


def flag(name: str, purpose: str) -> Any:
    return typer.Option(name, help=purpose)


def declared(name: str) -> Any:
    """The flag for one of `PipelineOptions`."""
    declaration = DECLARATIONS[name]
    names = "/".join(filter(None, [f"--{name.replace('_', '-')}", declaration.opposite]))
    limits: dict[str, Any] = {"min": 1} if declaration.kind is COUNT else {}
    return typer.Option(names, metavar=declaration.metavar or None, help=declaration.help, **limits)


ModelPath = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A path, a name from `oarlock models`, or hf://OWNER/NAME."
    ),
]
Inputs = Annotated[
    list[str],
    typer.Argument(
        metavar="INPUT...", help="Images, .npy or .npz files, folders, globs, or NAME=FILE."
    ),
]
Params = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="The weights, if they are not beside the program."),
]
EngineName = Annotated[str, declared("engine")]
Precision = Annotated[str, declared("precision")]
Threads = Annotated[int | None, declared("threads")]
Shapes = Annotated[
    list[str] | None,
    typer.Option(
        "--shape",
        metavar="[NAME=]DIMS",
        help="An input's dims, such as 1,3,640,640 or x=1x3x640x640. Repeat for more inputs.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Size = Annotated[str | None, declared("size")]
Mean = Annotated[str | None, declared("mean")]
Std = Annotated[str | None, declared("std")]
Bgr = Annotated[bool | None, declared("bgr")]


def parse_precision(text: str, engine: str = "native") -> str:
    precision = text.strip().lower()
    if precision not in PRECISIONS:
        raise InputError(f"unknown precision {text!r}; choose one of {', '.join(PRECISIONS)}")
    if precision != "float32" and engine != "native":
        raise InputError(f"precision {precision} is for the native engine, not for {engine!r}")
    return precision


def settle_precision(asked: str) -> str:
    """The precision that this machine will use, with a note if that is another."""
    used = usable_precision(asked)
    if used != asked:
        complain(FALLBACK_NOTICE, "note")
    return used


def parse_dims(text: str) -> tuple[int, ...]:
    """Sizes joined by commas or by x. An unknown size is -1 or ?."""
    parts = re.split(r"\s*[,x\u00d7]\s*", text.strip("[]() ").replace("?", "-1"))
    if not all(re.fullmatch(r"-1|[0-9]{1,18}", part) for part in parts):
        raise InputError(f"expected sizes such as 1,3,640,640, got {text!r}")
    return tuple(int(part) for part in parts)


def parse_shapes(texts: Sequence[str] | None, names: Sequence[str]) -> dict[str, tuple[int, ...]]:
    return {name: parse_dims(dims) for name, dims in shapes_by_name(texts, names).items()}


def shapes_by_name(texts: Sequence[str] | None, names: Sequence[str]) -> dict[str, str]:
    """The text of each input's dims. Those given without a name go to the inputs in order."""
    shapes: dict[str, str] = {}
    for text in texts or ():
        name, _, dims = text.rpartition("=")
        name = name or next((name for name in names if name not in shapes), "")
        if name not in names or name in shapes:
            raise InputError(
                f"the shape {text} fits no input, or one that has a shape already; "
                f"the model takes {', '.join(names) or 'none'}"
            )
        shapes[name] = dims
    return shapes


def preprocessing_options(size: Size, mean: Mean, std: Std, bgr: Bgr) -> PipelineOptions:
    """For a command that takes images, but not their postprocessed results."""
    return PipelineOptions.as_typed(
        {"size": size, "mean": mean, "std": std, "bgr": bgr, "raw": True}
    )
