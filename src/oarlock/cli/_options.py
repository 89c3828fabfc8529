"""Arguments that several commands take."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Annotated

import typer

from oarlock.cli._terminal import complain
from oarlock.engines import ENGINES
from oarlock.engines.precision import usable_precision
from oarlock.engines.protocol import FALLBACK_NOTICE, PRECISIONS
from oarlock.errors import InputError

ModelPath = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A folder, a file, a prefix, a tar archive or hf://OWNER/NAME."
    ),
]
Inputs = Annotated[
    list[str],
    typer.Argument(
        metavar="INPUT...", help="Pictures, .npy or .npz files, folders, globs, or NAME=FILE."
    ),
]
Params = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="The weights, if they are not beside the program."),
]
EngineName = Annotated[
    str, typer.Option("--engine", metavar="NAME", help=f"One of {', '.join(ENGINES)}.")
]
Precision = Annotated[
    str, typer.Option(metavar="NAME", help="float32, or bfloat16 on the native engine.")
]
Threads = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Threads to use. The default is every core.")
]
Shapes = Annotated[
    list[str] | None,
    typer.Option(
        "--shape",
        metavar="[NAME=]DIMS",
        help="An input's dims, such as 1,3,640,640 or x=1x3x640x640. Repeat for more inputs.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Size = Annotated[str | None, typer.Option(metavar="HEIGHT,WIDTH", help="Resize pictures to this.")]
Mean = Annotated[str | None, typer.Option(metavar="A,B,C", help="Subtract this from each channel.")]
Std = Annotated[str | None, typer.Option(metavar="A,B,C", help="Then divide by this.")]
Bgr = Annotated[bool | None, typer.Option("--bgr/--rgb", help="The channels' order.")]


def parse_precision(text: str, engine: str = "native") -> str:
    precision = text.strip().lower()
    if precision not in PRECISIONS:
        raise InputError(f"unknown precision {text!r}; choose {' or '.join(PRECISIONS)}")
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
    """Dims by input name. Those given without a name go to the inputs in order."""
    shapes: dict[str, tuple[int, ...]] = {}
    for text in texts or ():
        name, _, dims = text.rpartition("=")
        name = name or next((name for name in names if name not in shapes), "")
        if name not in names or name in shapes:
            raise InputError(
                f"--shape {text} fits no input, or one that has a shape already; "
                f"the model takes {', '.join(names) or 'none'}"
            )
        shapes[name] = parse_dims(dims)
    return shapes


def parse_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    sizes = parse_dims(text)
    if len(sizes) > 2 or min(sizes) < 1:
        raise InputError(f"--size takes HEIGHT,WIDTH, or one number for both; got {text!r}")
    return sizes[0], sizes[-1]


def parse_figures(option: str, text: str | None) -> tuple[float, ...] | None:
    if text is None:
        return None
    try:
        figures = tuple(map(float, text.strip("[]() ").replace(",", " ").split()))
    except ValueError:
        figures = ()
    if len(figures) not in (1, 3):
        raise InputError(f"{option} takes one number, or three such as 0.5,0.5,0.5; got {text!r}")
    return figures
