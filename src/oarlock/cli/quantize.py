"""`oarlock quantize`."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oarlock.cli._calibration import SampleReader
from oarlock.cli._options import (
    AsJson,
    Bgr,
    Inputs,
    Mean,
    ModelPath,
    Params,
    Size,
    Std,
    Threads,
    preprocessing_options,
)
from oarlock.cli._terminal import complain, say, say_table
from oarlock.errors import InputError, OarlockError, with_flags
from oarlock.model import Model, load
from oarlock.model.model import program_of, quantized
from oarlock.model.write_guard import WriteGuard
from oarlock.pipeline.api import Pipeline
from oarlock.pipeline.configuration import read_configuration
from oarlock.pipeline.configuration.overrides import TASKS
from oarlock.pipeline.inputs.paths import writing
from oarlock.pipeline.inputs.sources import Samples, find_samples
from oarlock.pipeline.runners.plan import plan_stage

if TYPE_CHECKING:
    from oarlock.quantizer.accuracy_check import Progress
    from oarlock.quantizer.driver import QuantizeSettings


def command(
    model: ModelPath,
    inputs: Inputs,
    output: Annotated[
        str,
        typer.Option(
            "-o", "--output", metavar="OUT", help="A folder for a Paddle model, or FILE.onnx."
        ),
    ],
    max_error: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="The error allowed. The default depends on the task."),
    ] = None,
    all_layers: Annotated[
        bool,
        typer.Option("--all-layers", help="Quantize every layer, and skip the accuracy check."),
    ] = False,
    task: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Measure as classes, objects, mask, text or text-boxes."),
    ] = None,
    as_json: AsJson = False,
    page: Annotated[
        Path | None,
        typer.Option("--html", metavar="FILE", help="Also plot each layer's sensitivity."),
    ] = None,
    size: Size = None,
    mean: Mean = None,
    std: Std = None,
    bgr: Bgr = None,
    params: Params = None,
    threads: Threads = None,
    detector: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="A text detector, to cut the samples from pages."),
    ] = None,
) -> None:
    """Quantize a model to int8: calibrate it on samples of its inputs, and check its accuracy."""
    from oarlock.analysis.quantized import measure_gains, render_page, summary
    from oarlock.cli._int8_output import check_target, in_format_of, save, target_file
    from oarlock.quantizer.driver import QuantizeSettings

    task = task and task.strip().lower()
    settings = QuantizeSettings(
        max_error, all_layers, task, threads, reports_sensitivity=page is not None
    )
    options = preprocessing_options(size, mean, std, bgr)
    source = load(model, params)
    target = target_file(output, program_of(source))
    if page is not None and (page.is_dir() or target.resolve().is_relative_to(page.resolve())):
        raise InputError(f"--html needs a file of its own, but {page} is a folder or the model")
    samples = find_samples(inputs, [info.name for info in source.inputs], [Path(output)])
    has_images = any(sample.is_image for sample in samples)
    if has_images:
        own_task = _own_task(source)
        if detector and not (task or own_task) and len(source.outputs[0].dims or ()) == 3:
            task = "text"
        options = replace(options, task=task)
        settings = replace(settings, task=task or own_task)
    read, finder = [source], None
    if detector is not None:
        detector_model, finder = _line_finder(detector, samples, settings)
        read.append(detector_model)
    guard = WriteGuard(map(program_of, read), samples.paths)
    if page is not None:
        guard.check(page)
    check_target(target, program_of(source), guard)
    stage = plan_stage(source, options, has_images)
    with _progress() as progress:
        reader = SampleReader(stage, samples, settings.task == "text", finder)
        small, report = quantized(source, reader.read(progress), settings, progress)
        program, report = in_format_of(target, program_of(small), report)
        progress("timing", 0, 1)
        gains = measure_gains(source, small, program, reader.first, threads)
        progress("saving", 0, 1)
        notes = save(program, target, reader.first, guard)
    warnings = dict.fromkeys((*reader.warnings(), *report.warnings, *notes))
    report = replace(report, warnings=tuple(map(with_flags, warnings)))
    for warning in report.warnings:
        complain(warning, "warning")
    if page is not None:
        with writing(page):
            page.parent.mkdir(parents=True, exist_ok=True)
            page.write_text(render_page(report, gains, Path(model).resolve().name), "utf-8")
    if as_json:
        print(json.dumps({"output": str(target), **asdict(gains), **asdict(report)}, indent=2))
    else:
        say(f"wrote {target}")
        say_table(summary(report, gains))


def _own_task(model: Model) -> str | None:
    from oarlock.quantizer.measures import MEASURES

    configuration = read_configuration(program_of(model).side_files, model.outputs)
    postprocessor = configuration and configuration.postprocessor
    return next((task for task in MEASURES if isinstance(postprocessor, TASKS[task])), None)


def _line_finder(
    detector: str, pages: Samples, settings: "QuantizeSettings"
) -> tuple[Model, Pipeline]:
    if not all(page.is_image for page in pages):
        raise InputError("--detector cuts lines from images and PDFs, so it takes no arrays")
    if settings.task not in (None, "text", "classes"):
        raise InputError(
            f"--detector is for a model that takes lines of text, not one for {settings.task}"
        )
    try:
        model = load(detector)
        if (dims := model.outputs[0].dims) is not None and len(dims) != 4:
            raise InputError(f"a text detector gives a map, but this model gives {list(dims)}")
        return model, Pipeline(model, task="text-boxes", threads=settings.threads)
    except OarlockError as error:
        raise type(error)(f"--detector: {error}") from None


@contextmanager
def _progress() -> Iterator["Progress"]:
    if not sys.stderr.isatty():
        yield lambda stage, done, total: None
        return
    from rich import progress
    from rich.console import Console

    columns = "{task.description}", progress.BarColumn(), progress.MofNCompleteColumn()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("")
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total
        )
