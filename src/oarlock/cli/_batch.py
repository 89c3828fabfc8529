"""A job over many inputs, as `run` and `ocr` do it."""

import hashlib
import platform
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import typer

from oarlock.cli._destination import Destination
from oarlock.cli._results import Printer, choose_printer
from oarlock.cli._terminal import complain, printable
from oarlock.errors import InputError, with_flags
from oarlock.model.model import sources_of
from oarlock.model.write_guard import WriteGuard
from oarlock.pipeline.inputs.items import Item, read_items
from oarlock.pipeline.inputs.pipes import with_pipes_copied
from oarlock.pipeline.inputs.sources import Sample, Samples, common_root, find_samples
from oarlock.pipeline.options import PipelineOptions
from oarlock.pipeline.outputs.folders import ImageFolders
from oarlock.pipeline.outputs.result_files.base import ResultFile
from oarlock.pipeline.outputs.result_files.earlier_jobs import drop_ignored_files
from oarlock.pipeline.runners.job import Job, Result, Runner, failure
from oarlock.pipeline.runners.local import Mapper, run_locally
from oarlock.pipeline.runners.models import JobModels
from oarlock.pipeline.runners.plan import image_kind, plan_job


def run_batch(
    load: Callable[[], tuple[JobModels, PipelineOptions]],
    inputs: list[str],
    destination: Destination,
    labels_file: Path | None,
    shows_text: bool = False,
) -> None:
    """With `shows_text`, what is printed by default is the text alone."""
    output = destination.path
    if output and labels_file and output.resolve() == labels_file.resolve():
        raise InputError(f"{output} holds the labels, so results cannot be written to it")
    models, options = load()
    options = destination.adapt(options, gives_lines=bool(models.then))
    samples = find_samples(inputs, [each.name for each in models.first.inputs], destination.written)
    images = samples.where(lambda sample: sample.is_image)
    if (models.then or models.aids) and len(images) < len(samples):
        reader = "--then" if models.then else "--page-orientation"
        raise InputError(f"{reader} reads images, but some inputs are arrays")
    if destination.resume and output is not None:
        drop_ignored_files(output, models.all)
    job = plan_job(models, options, bool(images))
    if job.notice:
        complain(job.notice, "note")
    wanted = {"drawing": destination.draw} if destination.draw else {}
    if kind := image_kind(job.stages[0]):
        wanted[kind] = destination.masks if kind == "mask" else destination.pictures
    root, several = common_root(inputs), not samples.names and samples.paths != inputs[:1]
    folders = ImageFolders(wanted, root)
    guard = WriteGuard((), [*chain(*map(sources_of, models.all)), *samples.paths, labels_file])
    printer = choose_printer(destination.kind or ("txt" if shows_text else None), several)
    with (
        with_pipes_copied(samples, inputs) as samples,
        destination.opened(job, samples, root, several, guard) as file,
    ):
        left = file.resume(samples, folders) if file and destination.resume else samples
        if file and file.omits_engine and left:
            note = f"{output} does not record its engine; taking it to be {options.engine}"
            complain(note, "note")
        folders.refuse_clashes(left.where(lambda sample: sample.is_image), samples)
        delivery = _Delivery(len(samples), len(samples) - len(left), folders, file, printer)
        with _mapper(job, destination.scheduler, output) as mapper:
            delivery.deliver(mapper(delivery.items(left, job)))
    if output is not None:
        saved = delivery.total - delivery.failures
        print(
            printable(f"{saved:,} of {delivery.total:,} results are in {output}"), file=sys.stderr
        )
    if delivery.failures:
        raise typer.Exit(1)


def _mapper(job: Job, scheduler: str | None, output: Path | None) -> AbstractContextManager[Mapper]:
    if scheduler is None:
        return run_locally(Runner(job, job.options.threads))
    from oarlock.pipeline.runners.cluster import run_on_cluster  # Dask is optional, and slow

    owner = ascii((platform.node(), output.resolve() if output else uuid.uuid4()))
    return run_on_cluster(job, scheduler, hashlib.sha256(owner.encode()).hexdigest()[:16])


@dataclass
class _Delivery:
    """Saves or prints each result, and counts them. A document is one until it is opened."""

    total: int
    done: int
    folders: ImageFolders
    file: ResultFile | None
    printer: Printer
    failures: int = 0

    def items(self, samples: Samples, job: Job) -> Iterator[Item]:
        for sample in samples:
            if self.file is not None:
                try:
                    self.file.check_input(sample)
                except InputError as error:
                    yield Item(sample, error)
                    continue
                sample = sample.with_checksum()
            yield from read_items(sample, job.decoding, self._pages_to_read)

    def _pages_to_read(self, pages: list[Sample]) -> list[Sample]:
        left = [page for page in pages if not (self.file and self.file.has(page))]
        self.total += len(pages) - 1
        self.done += len(pages) - len(left)
        return left

    def deliver(self, results: Iterable[Result]) -> None:
        finished = False
        noted: set[str] = set()
        try:
            with self._progress() as show_progress:
                for result in results:
                    if result.notice and result.notice not in noted:
                        noted.add(result.notice)
                        complain(result.notice, "note")
                    self._deliver_one(result)
                    self.done += 1
                    show_progress()
            finished = True
        finally:
            if self.file is not None:
                self.file.close(finished)
                self._report_on_outputs()

    def _deliver_one(self, result: Result) -> None:
        if "warning" in result.decoded:
            result.decoded["warning"] = with_flags(result.decoded["warning"])
        if result.error is None:
            try:
                # Images first: a record in the file promises that they exist.
                for kind, png in result.images.items():
                    result.decoded[kind] = self.folders.write(kind, result.sample, png)
                (self.file or self.printer).write(result)
            except OSError:  # such as a full disk, which would strike every result
                raise
            except Exception as error:
                result = failure(result.sample, error)
        if result.error is not None:
            self.failures += 1
            (self.file or self.printer).note_failure(result)
            complain(f"{result.sample.label}: {result.error}")
        elif "warning" in result.decoded:
            complain(f"{result.sample.label}: {result.decoded['warning']}", "warning")
        self._report_on_outputs()

    def _report_on_outputs(self) -> None:
        while self.file and self.file.errors:
            self.failures += 1
            complain(self.file.errors.pop(0))
        while self.file and self.file.notes:
            complain(self.file.notes.pop(0), "note")

    @contextmanager
    def _progress(self) -> Iterator[Callable[[], None]]:
        if not sys.stderr.isatty() or (self.file is None and sys.stdout.isatty()):
            yield lambda: None
            return
        from rich import progress
        from rich.console import Console

        shown = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
        with progress.Progress(*shown, console=Console(stderr=True), redirect_stdout=False) as bar:
            task = bar.add_task("", total=self.total, completed=self.done, visible=self.total > 1)
            yield lambda: bar.update(
                task, total=self.total, completed=self.done, visible=self.total > 1
            )
