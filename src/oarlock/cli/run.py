"""`oarlock run`."""

import hashlib
import platform
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from oarlock.cli._options import (
    AsJson,
    Bgr,
    EngineName,
    Inputs,
    Mean,
    ModelPath,
    Params,
    Precision,
    Size,
    Std,
    Threads,
    parse_figures,
    parse_precision,
    parse_size,
)
from oarlock.cli._results import print_result
from oarlock.cli._terminal import complain, printable
from oarlock.errors import InputError
from oarlock.model import load
from oarlock.pipeline.choices import TASKS, Choices
from oarlock.pipeline.folders import PictureFolders
from oarlock.pipeline.identity import Identity
from oarlock.pipeline.job import Job, Result, failure
from oarlock.pipeline.labels import read_lines
from oarlock.pipeline.local import Mapper, run_locally
from oarlock.pipeline.plan import can_draw, can_mask, plan_stages
from oarlock.pipeline.saving import ResultFile, as_json, result_file
from oarlock.pipeline.sources import Samples, common_root, find_samples


def _option(metavar: str, purpose: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=purpose)


def command(
    model: ModelPath,
    inputs: Inputs,
    output: Annotated[
        Path | None, _option("FILE", "Save results as .jsonl or .npz.", "-o", "--output")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Skip the inputs that the output already has.")
    ] = False,
    json_lines: AsJson = False,
    raw: Annotated[bool, typer.Option("--raw", help="Give arrays, not decoded results.")] = False,
    then: Annotated[
        str | None, _option("MODEL", "A recogniser for the lines of text that MODEL finds.")
    ] = None,
    labels: Annotated[
        Path | None, _option("FILE", "Class names or a recogniser's dictionary, one on each line.")
    ] = None,
    task: Annotated[str | None, _option("NAME", f"Decode as one of {', '.join(TASKS)}.")] = None,
    threshold: Annotated[float | None, _option("SCORE", "Drop results that score less.")] = None,
    size: Size = None,
    mean: Mean = None,
    std: Std = None,
    bgr: Bgr = None,
    draw: Annotated[Path | None, _option("FOLDER", "Save pictures with results drawn.")] = None,
    masks: Annotated[Path, _option("FOLDER", "Save masks here.")] = Path("oarlock-masks"),
    params: Params = None,
    engine: EngineName = "native",
    threads: Threads = None,
    scheduler: Annotated[str | None, _option("ADDRESS", "Run on this Dask cluster.")] = None,
    precision: Precision = "float32",
) -> None:
    """Run a model on pictures or arrays."""
    if (resume and output is None) or (json_lines and output is not None):
        raise InputError("--resume needs -o, and --json prints what -o would save")
    precision = parse_precision(precision, engine)
    choices = Choices(
        size=parse_size(size),
        mean=parse_figures("--mean", mean),
        std=parse_figures("--std", std),
        bgr=bgr,
        task=task,
        labels=read_lines(labels) if labels else None,
        threshold=threshold,
        raw=raw or (output is not None and output.suffix.lower() == ".npz"),
    )
    first = load(model, params)
    written = [path for path in (output, draw, masks) if path]
    samples = find_samples(inputs, [info.name for info in first.inputs], written)
    pictures = samples.where(lambda sample: sample.is_picture)
    if then and len(pictures) < len(samples):
        raise InputError("--then reads pictures, but some inputs are arrays")
    stages = plan_stages(first, load(then) if then else None, choices, bool(pictures))
    if stages[0].recipe and stages[0].recipe.undecodable:
        complain(f"giving arrays, since {stages[0].recipe.undecodable}", "note")
    if draw and not can_draw(stages[0]):
        raise InputError("--draw paints boxes and masks, but this run gives neither")
    wanted = {"drawing": draw, "mask": masks if can_mask(stages[0]) else None}
    wanted_folders = {kind: folder for kind, folder in wanted.items() if folder}
    folders = PictureFolders(wanted_folders, common_root(inputs))
    job = Job(stages, engine, threads, draw is not None, precision)
    file = None
    if output is not None:
        one_file = bool(samples.names) or samples.paths == inputs[:1]
        file = result_file(output, Identity(job, choices), several=not one_file)
    left = file.resume(samples, folders) if file and resume else samples
    if file and file.omits_engine and left:
        complain(f"{output} does not record its engine; taking it to be {engine}", "note")
    folders.refuse_clashes(left.where(lambda sample: sample.is_picture), samples)
    with _mapper(job, scheduler, output) as mapper:
        failures = _deliver(mapper, left, len(samples), folders, file, json_lines)
    if output is not None:
        saved = f"{len(samples) - failures:,} of {len(samples):,} results are in {output}"
        print(printable(saved), file=sys.stderr)
    if failures:
        raise typer.Exit(1)


def _mapper(job: Job, scheduler: str | None, output: Path | None) -> AbstractContextManager[Mapper]:
    if scheduler is None:
        return run_locally(job)
    from oarlock.pipeline.cluster import run_on_cluster  # Dask is optional, and slow to import

    owner = ascii((platform.node(), output.resolve() if output else uuid.uuid4()))
    return run_on_cluster(job, scheduler, hashlib.sha256(owner.encode()).hexdigest()[:16])


def _deliver(
    mapper: Mapper,
    samples: Samples,
    total: int,
    folders: PictureFolders,
    file: ResultFile | None,
    json_lines: bool,
) -> int:
    """Save or print each result, and count the samples that gave none."""
    failures, finished = 0, False
    noted: set[str] = set()
    try:
        with _progress(total - len(samples), total, prints=file is None) as advance:
            for result in mapper(samples):
                if result.notice and result.notice not in noted:
                    noted.add(result.notice)
                    complain(result.notice, "note")
                if result.error is None:
                    try:
                        _deliver_one(result, folders, file, json_lines)
                    except OSError:  # such as a full disk, which would strike every result
                        raise
                    except Exception as error:
                        result = failure(result.sample, error)
                if result.error is not None:
                    failures += 1
                    complain(f"{result.sample.label}: {result.error}")
                advance()
        finished = True
    finally:
        if file is not None:
            file.close(finished)
    return failures


def _deliver_one(
    result: Result, folders: PictureFolders, file: ResultFile | None, json_lines: bool
) -> None:
    # Pictures first: a record in the file promises that they exist.
    for kind, png in result.pictures.items():
        result.decoded[kind] = folders.write(kind, result.sample, png)
    if file is not None:
        file.write(result)
    elif json_lines:
        print(as_json(result, ascii_only=True), flush=True)
    else:
        print_result(result)


@contextmanager
def _progress(done: int, total: int, prints: bool) -> Iterator[Callable[[], None]]:
    if total < 2 or not sys.stderr.isatty() or (prints and sys.stdout.isatty()):
        yield lambda: None
        return
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    with progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("", total=total, completed=done)
        yield lambda: bar.advance(task)
