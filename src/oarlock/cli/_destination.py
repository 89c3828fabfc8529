"""Where a job's results go."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Annotated

from oarlock.cli._options import AsJson, flag, option
from oarlock.errors import InputError
from oarlock.model.write_guard import WriteGuard
from oarlock.pipeline.inputs.paths import writing
from oarlock.pipeline.inputs.sources import Samples
from oarlock.pipeline.options import PipelineOptions
from oarlock.pipeline.outputs.exports import FORMATS, find_format, format_named
from oarlock.pipeline.outputs.identity import Identity
from oarlock.pipeline.outputs.result_files.base import ResultFile
from oarlock.pipeline.outputs.result_files.exported import Export, ExportedFile, ExportedFolder
from oarlock.pipeline.outputs.result_files.json_lines import JsonLines
from oarlock.pipeline.outputs.result_files.npz import Npz
from oarlock.pipeline.outputs.result_files.plain_text import PlainText
from oarlock.pipeline.runners.job import Job

_STDOUT = Path("-")
_SUFFIXES = ", ".join(f".{name}" for name in FORMATS) + " or .npz"


@dataclass(frozen=True)
class Destination:
    output: Annotated[
        Path | None,
        option("OUT", f"Save as {_SUFFIXES}, or in a folder, a file for each.", "-o", "--output"),
    ] = None
    format: Annotated[
        str | None, option("NAME", "For a folder or stdout: pdf, md, txt and so on.", "--format")
    ] = None
    resume: Annotated[bool, flag("--resume", "Skip what the output already has.")] = False
    as_json: AsJson = False
    drop_signature: Annotated[
        bool, flag("--drop-signature", "Let a signed PDF lose its signature.")
    ] = False
    draw: Annotated[Path | None, option("FOLDER", "Save images with results drawn.")] = None
    masks: Annotated[Path, option("FOLDER", "Save masks here.")] = Path("oarlock-masks")
    pictures: Annotated[Path, option("FOLDER", "Save unwarped images here.")] = Path(
        "oarlock-pictures"
    )
    scheduler: Annotated[str | None, option("ADDRESS", "Run on this Dask cluster.")] = None

    def __post_init__(self) -> None:
        if (self.resume and self.path is None) or (self.as_json and (self.path or self.format)):
            raise InputError("--resume needs -o, and --json prints what -o would save")
        if self.kind == "pdf" and self.path is None and sys.stdout.isatty():
            raise InputError("a terminal cannot show a PDF; give -o FILE.pdf")

    @property
    def path(self) -> Path | None:
        return None if self.output == _STDOUT else self.output

    @property
    def is_folder(self) -> bool:
        path = self.path
        return path is not None and not self._by_suffix and (path.is_dir() or not path.suffix)

    @property
    def _by_suffix(self) -> str | None:
        suffix = self.path.suffix.lower() if self.path else ""
        found = find_format(suffix)
        return "npz" if suffix == ".npz" else found.name if found else None

    @property
    def kind(self) -> str | None:
        """The format's name, or None if results are shown as they come."""
        asked = format_named(self.format).name if self.format else None
        if self.path is None:
            return "jsonl" if self.as_json else asked
        if self.is_folder:
            return asked or "pdf"
        if not (asked or self._by_suffix):
            raise InputError(f"results are saved as {_SUFFIXES}, not as {self.path.name}")
        if asked and self._by_suffix not in (None, asked):
            raise InputError(f"--format {asked} does not fit the name {self.path.name}")
        return asked or self._by_suffix

    @property
    def is_printed(self) -> bool:
        """Whether each result goes to standard output as it comes."""
        return self.path is None and self.kind in (None, "txt", "jsonl")

    @property
    def written(self) -> list[Path]:
        return [path for path in (self.path, self.draw, self.masks, self.pictures) if path]

    def adapt(self, options: PipelineOptions, gives_lines: bool) -> PipelineOptions:
        """With what this format needs."""
        if self.draw is None and (options.draw_text or options.font):
            raise InputError("--draw-text and --font are for drawings, so they need --draw FOLDER")
        options = replace(options, draw=self.draw is not None)
        if self.kind == "npz":
            return replace(options, raw=True)
        if self.kind and gives_lines:
            return replace(options, **dict.fromkeys(FORMATS[self.kind].needs, True))  # type: ignore[arg-type]
        return options

    @contextmanager
    def opened(
        self, job: Job, samples: Samples, root: PurePath, several: bool, guard: WriteGuard
    ) -> Iterator[ResultFile | None]:
        """With `several` inputs, a .npz file's keys and a .txt file's headings name them."""
        self._check(job)
        if self.is_printed:
            yield None
            return
        with self._real_path() as path:
            file = self._result_file(path, job, samples, root, several, guard)
            for each in file.paths:
                guard.check(each)
            with file.locked():
                yield file

    def _check(self, job: Job) -> None:
        if lack := job.lack_for(self.kind or ""):
            if self.is_folder and not self.format:
                raise InputError(f"results are saved as {_SUFFIXES}, not as {self.path}")
            raise InputError(lack)

    @contextmanager
    def _real_path(self) -> Iterator[Path]:
        if self.path is not None:
            yield self.path
            return
        with tempfile.TemporaryDirectory(prefix="oarlock-") as folder:
            yield (path := Path(folder, f"stdout.{self.kind}"))
            if path.exists():
                with path.open("rb") as file, writing("standard output"):
                    shutil.copyfileobj(file, sys.stdout.buffer)

    def _result_file(
        self,
        path: Path,
        job: Job,
        samples: Samples,
        root: PurePath,
        several: bool,
        guard: WriteGuard,
    ) -> ResultFile:
        identity, kind = Identity(job), self.kind or ""
        if kind == "npz":
            return Npz(path, identity, prefixed=several)
        export = Export(
            FORMATS[kind], samples, job.decoding, guard, self.drop_signature, self.path is None
        )
        if self.is_folder:
            return ExportedFolder(path, root, identity, export)
        if kind == "jsonl":
            return JsonLines(path, identity)
        if kind == "txt":
            return PlainText(path, identity, headed=several)
        return ExportedFile(path, identity, export)
