"""The options of the commands `run`, `ocr` and `serve`, and of `Pipeline`.

Each is declared here and nowhere else. The commands' flags, `Pipeline`'s keywords and a job's
identity are all made from these fields.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from oarlock.errors import InputError
from oarlock.pipeline import option_values as kinds
from oarlock.pipeline.option_values import ValueKind

# What an option is for. Only those of "execution" leave a job's results as they are.
Role = Literal["input", "preprocessing", "postprocessing", "task", "ocr", "engine", "execution"]


@dataclass(frozen=True)
class Declaration:
    kind: ValueKind
    role: Role
    help: str  # empty if no command takes it as it is
    metavar: str = ""
    opposite: str = ""  # the flag that sets it to False


def _option(default: Any, *declaration: Any, **more: Any) -> Any:
    return field(default=default, metadata={"declaration": Declaration(*declaration, **more)})


_PROBABILITY = kinds.number("a number from 0 to below 1", lambda value: 0 <= value < 1)
_FRACTION = kinds.number("a number from 0 to 1", lambda value: 0 <= value <= 1)
_RATIO = kinds.number("a number from 0 to 10", lambda value: 0 <= value <= 10)
_RESOLUTION = kinds.number("a number above 0", lambda value: 0 < value < math.inf)


@dataclass(frozen=True)
class PipelineOptions:
    """Values are checked and made plain, so they need no file. None leaves it to the model's."""

    labels: tuple[str, ...] | None = _option(
        None, kinds.LABELS, "postprocessing", "Class names or a dictionary, one a line.", "FILE"
    )
    task: str | None = _option(
        None, kinds.NAME, "task", "Postprocess as classes, objects, mask, text and so on.", "NAME"
    )
    threshold: float | None = _option(
        None, kinds.SCORE, "postprocessing", "Drop results that score less.", "SCORE"
    )
    pixel_threshold: float | None = _option(
        None, _PROBABILITY, "postprocessing", "From which a detector's pixel is text.", "SCORE"
    )
    unclip_ratio: float | None = _option(
        None, _RATIO, "postprocessing", "How much a text detector's boxes are grown.", "N"
    )
    raw: bool = _option(False, kinds.FLAG, "task", "Give arrays, with no postprocessing.")
    outputs: tuple[str, ...] | None = _option(
        None, kinds.TENSOR_NAMES, "task", "End MODEL at these tensors, and give them.", "NAME,..."
    )
    size: tuple[int, int] | None = _option(
        None, kinds.SIZE, "preprocessing", "Resize images to this.", "HEIGHT,WIDTH"
    )
    mean: tuple[float, ...] | None = _option(
        None, kinds.PER_CHANNEL, "preprocessing", "Subtract this from each channel.", "A,B,C"
    )
    std: tuple[float, ...] | None = _option(
        None, kinds.PER_CHANNEL, "preprocessing", "Then divide by this.", "A,B,C"
    )
    bgr: bool | None = _option(
        None, kinds.FLAG, "preprocessing", "The order of the channels.", opposite="--rgb"
    )
    keep_size: bool = _option(
        False, kinds.FLAG, "task", "Detect text with PaddleOCR()'s sizes and thresholds."
    )
    columns: bool = _option(False, kinds.FLAG, "task", "Read tables and forms by columns too.")
    rows: bool = _option(False, kinds.FLAG, "task", "Read row by row, even across columns.")
    words: bool = _option(False, kinds.FLAG, "ocr", "Give each word's corners and score.")
    blocks: bool = _option(False, kinds.FLAG, "ocr", "Group the lines into paragraphs.")
    fast: bool = _option(
        False, kinds.FLAG, "ocr", "Read in int8, and again in float32 where that is doubtful."
    )
    min_score: float | None = _option(
        None, _FRACTION, "ocr", "Drop lines that are recognized with a lower score.", "SCORE"
    )
    text_layer: bool = _option(
        False,
        kinds.FLAG,
        "ocr",
        "Take a PDF's sound, visible text from the file.",
        opposite="--no-text-layer",
    )
    dpi: float | None = _option(
        None, _RESOLUTION, "input", "Draw PDF pages at this, not at a scan's own or 200.", "N"
    )
    pages: str | None = _option(
        None, kinds.PAGES, "execution", "Read only these pages of documents.", "1-3,7"
    )
    draw: bool = _option(False, kinds.FLAG, "execution", "")
    draw_text: bool = _option(
        False, kinds.FLAG, "execution", "In a drawing, put the text beside the boxes."
    )
    font: str | None = _option(
        None, kinds.FONT, "execution", "Draw text in this font, before any other.", "FILE"
    )
    engine: str = _option(
        "native", kinds.NAME, "engine", "native, reference, onnxruntime or zynqmp.", "NAME"
    )
    threads: int | None = _option(
        None, kinds.COUNT, "execution", "Threads to use. The default is one for each core.", "N"
    )
    precision: str = _option(
        "float32",
        kinds.NAME,
        "engine",
        "float32, or on the native engine bfloat16 or int8.",
        "NAME",
    )
    max_new_tokens: int | None = _option(
        None, kinds.COUNT, "task", "Stop PaddleOCR-VL at this many for a region, not at 4096.", "N"
    )

    def __post_init__(self) -> None:
        for name, declaration in DECLARATIONS.items():
            given = getattr(self, name)
            try:
                value = DEFAULTS[name] if given is None else declaration.kind.checked(given)
            except ValueError:
                raise _misfit(name, given) from None
            object.__setattr__(self, name, value)
        object.__setattr__(self, "draw", self.draw or self.draw_text)
        if self.columns and self.rows:
            raise InputError("give `columns=True` or `rows=True`, not both")
        if self.fast and self.keep_size:
            raise InputError(
                "`fast=True` does not read as PaddleOCR does, so omit `keep_size=True`"
            )
        if self.fast and self.engine != "native":
            raise InputError(f"`fast=True` is for the native engine, not for {self.engine!r}")

    @staticmethod
    def as_typed(typed: Mapping[str, Any], **defaults: Any) -> PipelineOptions:
        """From a command line, where None stands for a flag that was not given."""
        values = defaults
        for name, given in typed.items():
            try:
                if given is not None:
                    values[name] = DECLARATIONS[name].kind.parsed(given)
            except ValueError:
                raise _misfit(name, given) from None
        return PipelineOptions(**values)

    @property
    def page_ranges(self) -> tuple[range, ...] | None:
        return None if self.pages is None else kinds.page_ranges(self.pages)

    def given(self, *roles: Role) -> dict[str, Any]:
        """Those of these roles that are not at their defaults."""
        values = {
            name: getattr(self, name) for name, each in DECLARATIONS.items() if each.role in roles
        }
        return {name: value for name, value in values.items() if value != DEFAULTS[name]}

    def without(self, *roles: Role) -> PipelineOptions:
        return replace(self, **{name: DEFAULTS[name] for name in self.given(*roles)})


DECLARATIONS: dict[str, Declaration] = {
    each.name: each.metadata["declaration"] for each in fields(PipelineOptions)
}
DEFAULTS: dict[str, Any] = {each.name: each.default for each in fields(PipelineOptions)}


def _misfit(name: str, given: Any) -> InputError:
    return InputError(f"`{name}=` takes {DECLARATIONS[name].kind.expected}; got {given!r}")
