"""`oarlock quantize`."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
from oarlock.errors import InputError, OarlockError, UnsupportedError
from oarlock.formats import AnyProgram
from oarlock.formats.program import Program
from oarlock.model import Model, load
from oarlock.model.model import program_of, quantized
from oarlock.pipeline.api import Pipeline
from oarlock.pipeline.configuration import read_configuration
from oarlock.pipeline.configuration.overrides import TASKS
from oarlock.pipeline.inputs.paths import writing
from oarlock.pipeline.inputs.sources import Samples, find_samples
from oarlock.pipeline.runners.plan import plan_stage
from oarlock.staging import errors_naming, staged

if TYPE_CHECKING:
    from oarlock.quantizer.driver import QuantizeSettings
    from oarlock.quantizer.guard import Progress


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
        bool, typer.Option("--all-layers", help="Quantize every layer, with no guard on accuracy.")
    ] = False,
    task: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Measure as classes, objects, mask, text or text-boxes."),
    ] = None,
    as_json: AsJson = False,
    page: Annotated[
        Path | None, typer.Option("--html", metavar="FILE", help="Also write a page with a plot.")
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
    """Make an int8 model from samples of its inputs, with its accuracy guarded."""
    from oarlock.analysis.quantized import measure_gains, render_page, summary
    from oarlock.quantizer.driver import QuantizeSettings

    task = task and task.strip().lower()
    settings = QuantizeSettings(
        max_error, all_layers, task, threads, weighs_layers=page is not None
    )
    options = preprocessing_options(size, mean, std, bgr)
    source = load(model, params)
    target = _target(output, program_of(source))
    _refuse_replacing(target, program_of(source), "the float model itself")
    settings = replace(settings, as_onnx=target.suffix.lower() == ".onnx")
    if page is not None and (page.is_dir() or page.resolve() == target.resolve()):
        raise InputError(f"--html needs a file of its own, but {page} is a folder or the model")
    written = [Path(output), *filter(None, [page])]
    samples = find_samples(inputs, [info.name for info in source.inputs], written)
    has_images = any(sample.is_image for sample in samples)
    if has_images:
        own_task = _own_task(source)
        if detector and not (task or own_task) and len(source.outputs[0].dims or ()) == 3:
            task = "text"
        options = replace(options, task=task)
        settings = replace(settings, task=task or own_task)
    finder = None if detector is None else _line_finder(detector, samples, target, settings)
    stage = plan_stage(source, options, has_images)
    with _progress() as progress:
        reader = SampleReader(stage, samples, settings.task == "text", finder)
        small, report = quantized(source, reader.read(progress), settings, progress)
        progress("timing", 0, 1)
        gains = measure_gains(source, small, reader.first, threads)
        progress("saving", 0, 1)
        notes = _save(program_of(small), target, reader.first)
    report = replace(report, warnings=(*reader.warnings(), *report.warnings, *notes))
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
    decoder = configuration and configuration.decoder
    return next((task for task in MEASURES if isinstance(decoder, TASKS[task])), None)


def _line_finder(
    detector: str, pages: Samples, target: Path, settings: "QuantizeSettings"
) -> Pipeline:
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
        finder = Pipeline(model, task="text-boxes", threads=settings.threads)
    except OarlockError as error:
        raise type(error)(f"--detector: {error}") from None
    _refuse_replacing(target, program_of(model), "the detector")
    return finder


def _target(output: str, source: AnyProgram) -> Path:
    """The program's file. What is wrong with it is told now, not after minutes of work."""
    path = Path(output)
    is_folder = path.is_dir() or output.endswith(("/", os.sep))
    is_onnx = not is_folder and path.suffix.lower() == ".onnx"
    if not (is_onnx or isinstance(source, Program)):
        raise UnsupportedError("an ONNX model cannot be written as a Paddle one; give -o FILE.onnx")
    if is_folder or path.suffix.lower() not in (".onnx", ".pdmodel"):
        if not is_folder and path.suffix[1:].isalpha():
            raise InputError(
                f"{path} is named like a file, but only FILE.onnx and FILE.pdmodel are written. "
                "For a folder, end the name with a slash."
            )
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file; -o takes a folder, FILE.onnx or FILE.pdmodel")
        # PaddleDetection and PaddleSeg look for this name, and PaddleOCR for the other.
        is_model = source.side_files.keys() & {"infer_cfg.yml", "deploy.yaml", "model.yml"}
        path /= "model.pdmodel" if is_model else "inference.pdmodel"
    return path


def _refuse_replacing(path: Path, source: AnyProgram, role: str) -> None:
    assert source.files is not None
    original, is_onnx = source.files.watched, path.suffix.lower() == ".onnx"
    for file in [path] if is_onnx else [path, path.with_name(original.name or path.name)]:
        if file.is_file() and file.read_bytes() == original.program.data:
            raise InputError(f"{file} is {role}; write the int8 one elsewhere")


def _save(program: AnyProgram, target: Path, sample: dict[str, Any]) -> list[str]:
    from oarlock.model.conversion import convert_to_file  # importing onnx is slow
    from oarlock.model.saving import is_pdmodel_name, save_pdmodel

    if not isinstance(program, Program):  # These very bytes were checked and measured.
        assert program.files is not None
        with staged(target) as draft, errors_naming(target):
            draft.write_bytes(program.files.watched.program.data)
        return []
    write = save_pdmodel if is_pdmodel_name(target) else convert_to_file
    return list(write(program, target, inputs=sample).notices)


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
