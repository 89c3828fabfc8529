"""A job over many inputs, as `run` and `ocr` do it."""

import hashlib
import platform
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import typer

from oarlock.cli._destination import Destination
from oarlock.cli._progress import page_progress, region_progress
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
from oarlock.pipeline.runners.models import JobModels, reads_by_generating
from oarlock.pipeline.runners.plan import image_kind, plan_job
from oarlock.pipeline.tasks.stages import Progress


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
    generates = reads_by_generating(models.first)
    if generates and destination.is_folder:  # The usual default, PDF, needs the words' places.
        destination = replace(destination, format=destination.format or "md")
    options = destination.adapt(options, gives_lines=bool(models.then) or generates)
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
        with (
            region_progress(delivery.title) as progress,
            _mapper(job, destination.scheduler, output, progress) as mapper,
        ):
            by_regions = job.stages[0].processor is not None and destination.scheduler is None
            shows_pages = not by_regions and (file is not None or not sys.stdout.isatty())
            delivery.deliver(mapper(delivery.items(left, job)), shows_pages)
    if output is not None:
        saved = delivery.total - delivery.failures
        print(
            printable(f"{saved:,} of {delivery.total:,} results are in {output}"), file=sys.stderr
        )
    if delivery.failures:
        raise typer.Exit(1)


def _mapper(
    job: Job, scheduler: str | None, output: Path | None, progress: Progress
) -> AbstractContextManager[Mapper]:
    if scheduler is None:
        return run_locally(Runner(job, job.options.threads), progress)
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

    def title(self) -> str:
        return f"page {self.done + 1} of {self.total}, regions"

    def deliver(self, results: Iterable[Result], shows_progress: bool) -> None:
        finished = False
        noted: set[str] = set()
        try:
            with page_progress(shows_progress) as show_progress:
                show_progress(self.done, self.total)
                for result in results:
                    if result.notice and result.notice not in noted:
                        noted.add(result.notice)
                        complain(result.notice, "note")
                    self._deliver_one(result)
                    self.done += 1
                    show_progress(self.done, self.total)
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
