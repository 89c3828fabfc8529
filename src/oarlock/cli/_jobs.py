"""The options that `run` and `serve` share."""

import functools
import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

import typer

from oarlock.cli._options import (
    Bgr,
    EngineName,
    Mean,
    Params,
    Precision,
    Size,
    Std,
    Threads,
    parse_figures,
    parse_precision,
    parse_size,
)
from oarlock.errors import InputError
from oarlock.model import Model, load
from oarlock.pipeline.choices import TASKS, Choices
from oarlock.pipeline.labels import read_lines
from oarlock.pipeline.settings import Settings, parse_pages


def option(metavar: str, purpose: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=purpose, **limits)


def flag(name: str, purpose: str) -> Any:
    return typer.Option(name, help=purpose)


@dataclass(frozen=True)
class JobOptions:
    """As they were typed."""

    then: Annotated[
        list[str] | None,
        option("MODEL", "A recogniser for the lines that MODEL finds. Repeat for a classifier."),
    ] = None
    page_orientation: Annotated[
        str | None, option("MODEL", "A classifier by which each page is turned upright first.")
    ] = None
    columns: Annotated[bool, flag("--columns", "Read tables and forms by columns too.")] = False
    rows: Annotated[bool, flag("--rows", "Read row by row, even across columns.")] = False
    keep_size: Annotated[
        bool, flag("--keep-size", "Find lines with PaddleOCR()'s sizes and thresholds.")
    ] = False
    dpi: Annotated[
        float | None, option("N", "Draw PDF pages at this, not at a scan's own or 200.")
    ] = None
    pages: Annotated[str | None, option("1-3,7", "Read only these pages of documents.")] = None
    labels: Annotated[
        Path | None, option("FILE", "Class names or a recogniser's dictionary, one on each line.")
    ] = None
    task: Annotated[str | None, option("NAME", f"Decode as one of {', '.join(TASKS)}.")] = None
    threshold: Annotated[float | None, option("SCORE", "Drop results that score less.")] = None
    pixel_threshold: Annotated[
        float | None, option("SCORE", "From which a text detector's pixel is text.")
    ] = None
    unclip_ratio: Annotated[
        float | None, option("N", "How much a text detector's boxes are grown.")
    ] = None
    raw: Annotated[bool, flag("--raw", "Give arrays, not decoded results.")] = False
    outputs: Annotated[
        list[str] | None, option("NAME,...", "End MODEL at these tensors, and give their arrays.")
    ] = None
    size: Size = None
    mean: Mean = None
    std: Std = None
    bgr: Bgr = None
    params: Params = None
    engine: EngineName = "native"
    threads: Threads = None
    precision: Precision = "float32"

    def settings(self) -> Settings:
        precision = parse_precision(self.precision, self.engine)
        choices = Choices(
            size=parse_size(self.size),
            mean=parse_figures("--mean", self.mean),
            std=parse_figures("--std", self.std),
            bgr=self.bgr,
            task=self.task,
            labels=read_lines(self.labels) if self.labels else None,
            threshold=self.threshold,
            raw=self.raw,
            pixel_threshold=self.pixel_threshold,
            unclip_ratio=self.unclip_ratio,
        )
        return Settings(
            choices,
            outputs=self._output_names(),
            columns=self.columns,
            rows=self.rows,
            keep_size=self.keep_size,
            dpi=self.dpi,
            pages=None if self.pages is None else parse_pages(self.pages),
            engine=self.engine,
            threads=self.threads,
            precision=precision,
        )

    def load_models(self, first: str) -> tuple[list[Model], Model | None]:
        """The first model with those of --then, and that of --page-orientation."""
        models = [load(first, self.params, self._output_names()), *map(load, self.then or ())]
        return models, None if self.page_orientation is None else load(self.page_orientation)

    def _output_names(self) -> tuple[str, ...] | None:
        if not self.outputs:
            return None
        names = tuple(filter(None, map(str.strip, ",".join(self.outputs).split(","))))
        if not names:
            raise InputError("--outputs takes the names of tensors, joined by commas")
        return names


def with_job_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer each field of JobOptions in the place of the command's parameter `options`."""

    @functools.wraps(command)
    def gather(**given: Any) -> None:
        options = JobOptions(**{field.name: given.pop(field.name) for field in fields(JobOptions)})
        with warnings.catch_warnings():
            # They name no file. Where it matters, reading the file fails with an error that does.
            warnings.filterwarnings("ignore", module=r"PIL\.")
            command(options=options, **given)

    own, shared = (dict(inspect.signature(each).parameters) for each in (command, JobOptions))
    del own["options"]
    parameters = own | shared
    gather.__dict__["__signature__"] = inspect.Signature(list(parameters.values()))
    gather.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    return gather
