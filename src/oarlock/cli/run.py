"""`oarlock run`."""

import hashlib
import platform
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from oarlock.cli._jobs import JobArguments, with_job_arguments
from oarlock.cli._options import AsJson, Inputs, ModelPath, flag, option
from oarlock.cli._results import print_result
from oarlock.cli._terminal import complain, printable
from oarlock.errors import InputError, with_flags
from oarlock.pipeline.inputs.items import read_items
from oarlock.pipeline.inputs.sources import Sample, common_root, find_samples
from oarlock.pipeline.outputs.folders import ImageFolders
from oarlock.pipeline.outputs.result_files import ResultFile, as_json, result_file
from oarlock.pipeline.outputs.result_files.earlier_jobs import drop_ignored_files
from oarlock.pipeline.runners.job import Job, Result, Runner, failure
from oarlock.pipeline.runners.local import Mapper, run_locally
from oarlock.pipeline.runners.plan import image_kind, plan_job


@with_job_arguments
def command(
    model: ModelPath,
    inputs: Inputs,
    arguments: JobArguments,
    output: Annotated[
        Path | None, option("FILE", "Save results as .jsonl, .npz or .txt.", "-o", "--output")
    ] = None,
    resume: Annotated[bool, flag("--resume", "Skip what the output already has.")] = False,
    json_lines: AsJson = False,
    draw: Annotated[Path | None, option("FOLDER", "Save images with results drawn.")] = None,
    masks: Annotated[Path, option("FOLDER", "Save masks here.")] = Path("oarlock-masks"),
    unwarped: Annotated[Path, option("FOLDER", "Save unwarped images here.", "--pictures")] = Path(
        "oarlock-pictures"
    ),
    scheduler: Annotated[str | None, option("ADDRESS", "Run on this Dask cluster.")] = None,
) -> None:
    """Run a model on images, documents or arrays."""
    if (resume and output is None) or (json_lines and output is not None):
        raise InputError("--resume needs -o, and --json prints what -o would save")
    if output and arguments.labels_file and output.resolve() == arguments.labels_file.resolve():
        raise InputError(f"{output} holds the labels, so results cannot be written to it")
    options = replace(arguments.options, draw=draw is not None)
    if output is not None and output.suffix.lower() == ".npz":
        options = replace(options, raw=True)
    models, page_model = arguments.load_models(model)
    written = [path for path in (output, draw, masks, unwarped) if path]
    samples = find_samples(inputs, [info.name for info in models[0].inputs], written)
    images = samples.where(lambda sample: sample.is_image)
    if (len(models) > 1 or page_model) and len(images) < len(samples):
        reader = "--then" if len(models) > 1 else "--page-orientation"
        raise InputError(f"{reader} reads images, but some inputs are arrays")
    if resume and output is not None:
        drop_ignored_files(output, [*models, page_model])
    job = plan_job(models, page_model, options, bool(images))
    if job.notice:
        complain(job.notice, "note")
    wanted = {"drawing": draw} if draw else {}
    if kind := image_kind(job.stages[0]):
        wanted[kind] = masks if kind == "mask" else unwarped
    folders = ImageFolders(wanted, common_root(inputs))
    file = None
    if output is not None:
        one_file = bool(samples.names) or samples.paths == inputs[:1]
        file = result_file(output, job, several=not one_file)
    with file.locked() if file else nullcontext():
        left = file.resume(samples, folders) if file and resume else samples
        if file and file.omits_engine and left:
            complain(
                f"{output} does not record its engine; taking it to be {options.engine}", "note"
            )
        folders.refuse_clashes(left.where(lambda sample: sample.is_image), samples)
        tally = _Tally(len(samples), len(samples) - len(left), file)
        items = (
            item
            for each in (map(Sample.with_checksum, left) if file else left)
            for item in read_items(each, job.decoding, tally.pages_to_read)
        )
        with _mapper(job, scheduler, output) as mapper:
            _deliver(mapper(items), tally, folders, file, json_lines)
    if output is not None:
        saved = f"{tally.total - tally.failures:,} of {tally.total:,} results are in {output}"
        print(printable(saved), file=sys.stderr)
    if tally.failures:
        raise typer.Exit(1)


class _Tally:
    """Counts results. A document is one until it is opened."""

    def __init__(self, total: int, done: int, file: ResultFile | None) -> None:
        self.total, self.done, self.failures = total, done, 0
        self._file = file

    def pages_to_read(self, pages: list[Sample]) -> list[Sample]:
        left = [page for page in pages if not (self._file and self._file.has(page))]
        self.total += len(pages) - 1
        self.done += len(pages) - len(left)
        return left


def _mapper(job: Job, scheduler: str | None, output: Path | None) -> AbstractContextManager[Mapper]:
    if scheduler is None:
        return run_locally(Runner(job, job.options.threads))
    from oarlock.pipeline.runners.cluster import (
        run_on_cluster,  # Dask is optional, and slow to import
    )

    owner = ascii((platform.node(), output.resolve() if output else uuid.uuid4()))
    return run_on_cluster(job, scheduler, hashlib.sha256(owner.encode()).hexdigest()[:16])


def _deliver(
    results: Iterable[Result],
    tally: _Tally,
    folders: ImageFolders,
    file: ResultFile | None,
    json_lines: bool,
) -> None:
    """Save or print each result."""
    finished = False
    noted: set[str] = set()
    try:
        with _progress(tally, prints=file is None) as show_progress:
            for result in results:
                if result.notice and result.notice not in noted:
                    noted.add(result.notice)
                    complain(result.notice, "note")
                if "warning" in result.decoded:
                    result.decoded["warning"] = with_flags(result.decoded["warning"])
                if result.error is None:
                    try:
                        _deliver_one(result, folders, file, json_lines)
                    except OSError:  # such as a full disk, which would strike every result
                        raise
                    except Exception as error:
                        result = failure(result.sample, error)
                if result.error is not None:
                    tally.failures += 1
                    if file is not None:
                        file.note_failure(result.sample)
                    complain(f"{result.sample.label}: {result.error}")
                elif "warning" in result.decoded:
                    complain(f"{result.sample.label}: {result.decoded['warning']}", "warning")
                tally.done += 1
                show_progress()
        finished = True
    finally:
        if file is not None:
            file.close(finished)


def _deliver_one(
    result: Result, folders: ImageFolders, file: ResultFile | None, json_lines: bool
) -> None:
    # Images first: a record in the file promises that they exist.
    for kind, png in result.images.items():
        result.decoded[kind] = folders.write(kind, result.sample, png)
    if file is not None:
        file.write(result)
    elif json_lines:
        print(as_json(result, ascii_only=True), flush=True)
    else:
        print_result(result)


@contextmanager
def _progress(tally: _Tally, prints: bool) -> Iterator[Callable[[], None]]:
    if not sys.stderr.isatty() or (prints and sys.stdout.isatty()):
        yield lambda: None
        return
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    with progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("", total=tally.total, completed=tally.done, visible=tally.total > 1)
        yield lambda: bar.update(
            task, total=tally.total, completed=tally.done, visible=tally.total > 1
        )
