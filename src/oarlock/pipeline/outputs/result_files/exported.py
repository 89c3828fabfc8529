"""Results as documents, such as searchable PDFs. Each is written whole, once its pages are done."""

from __future__ import annotations

import codecs
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath

from oarlock.errors import InputError
from oarlock.model.write_guard import WriteGuard
from oarlock.pipeline.inputs.images import Decoding
from oarlock.pipeline.inputs.paths import path_key
from oarlock.pipeline.inputs.sources import Sample, Samples
from oarlock.pipeline.outputs.exports import ExportFormat
from oarlock.pipeline.outputs.exports.document import ExportTarget, OcrDocument
from oarlock.pipeline.outputs.exports.pdf.signatures import refuse_signed
from oarlock.pipeline.outputs.identity import Identity
from oarlock.pipeline.outputs.result_files.journal import Journal
from oarlock.pipeline.runners.job import Result, cause_of
from oarlock.staging import errors_naming, staged


@dataclass(frozen=True)
class Export:
    """What is exported, and how."""

    format: ExportFormat
    samples: Samples
    decoding: Decoding
    guard: WriteGuard
    drop_signature: bool = False
    is_alone: bool = False


class _Exported(Journal):
    def __init__(self, journal: Path, identity: Identity, export: Export) -> None:
        super().__init__(journal, identity)
        self._export = export
        export.format.check_packages()

    def check_input(self, sample: Sample) -> None:
        if self._export.format.name == "pdf" and not self._export.drop_signature:
            refuse_signed(Path(sample.paths[0]))

    def _has_result(self, sample: Sample) -> bool:
        """A document whose every page failed has one, since it keeps those pages."""
        places = self._index().get(path_key(sample.source), {})
        return any(page or isinstance(place, int) for page, place in places.items())

    def _document(self, sample: Sample) -> OcrDocument:
        records = partial(self._records_of, path_key(sample.source))
        checksum = next((each["checksum"] for each in records() if "checksum" in each), None)
        if checksum not in (None, sample.with_checksum().checksum):
            raise InputError(f"{sample.label} changed after it was read; run the job again")
        return OcrDocument(sample.source, Path(sample.paths[0]), self._export.decoding, records)

    def _publish(self, samples: Sequence[Sample], path: Path) -> None:
        export = self._export
        with staged(path) as draft, errors_naming(path):
            with draft.open("w+b") as stream:
                place = None if export.is_alone else draft
                target = ExportTarget(stream, place, len(samples) > 1, export.drop_signature)
                export.format.write(map(self._document, samples), target)
            if export.format.name == "csv" and draft.stat().st_size <= len(codecs.BOM_UTF8):
                inputs = samples[0].label if len(samples) == 1 else "the inputs"
                self.notes.append(f"no table was found in {inputs}")
            for file in draft.parent.rglob("*"):
                export.guard.check(path.parent / file.relative_to(draft.parent))


class ExportedFile(_Exported):
    """One file for all the inputs. Its journal stays only while there is something to resume."""

    def __init__(self, path: Path, identity: Identity, export: Export) -> None:
        super().__init__(path.with_name(f"{path.name}.unfinished"), identity, export)
        self._target, self._is_complete = path, True
        for sample in export.samples:
            try:
                self.check_input(sample)
            except InputError as error:
                raise InputError(f"{sample.label}: {error}") from None

    @property
    def paths(self) -> list[Path]:
        return [self._target, self.path]

    def note_failure(self, result: Result) -> None:
        super().note_failure(result)
        self._is_complete = False

    def close(self, finished: bool) -> None:
        super().close(finished)
        if finished and (samples := list(filter(self._has_result, self._export.samples))):
            self._publish(samples, self._target)
            if self._is_complete:
                with suppress(OSError):
                    self.path.unlink()


class ExportedFolder(_Exported):
    """A file for each input, placed as the inputs are below `root`."""

    def __init__(self, folder: Path, root: PurePath, identity: Identity, export: Export) -> None:
        super().__init__(folder / f".oarlock-{export.format.name}.jsonl", identity, export)
        names = _output_names(export.samples, root, f".{export.format.name}")
        self._targets = {source: folder / name for source, name in names.items()}
        self._current: Sample | None = None
        self._attempted: set[str] = set()

    @property
    def paths(self) -> list[Path]:
        return [self.path, *self._targets.values()]

    def write(self, result: Result) -> None:
        self._move_on(result.sample)
        super().write(result)

    def note_failure(self, result: Result) -> None:
        self._move_on(result.sample)
        super().note_failure(result)

    def close(self, finished: bool) -> None:
        try:
            if finished:
                self._move_on(None)
                for sample in self._export.samples:
                    if sample.source not in self._attempted and self._is_outdated(sample):
                        self._finish(sample)
        finally:
            super().close(finished)

    def _move_on(self, sample: Sample | None) -> None:
        """Results come in order, so an input is done when one for another comes."""
        if self._current is not None and (sample is None or sample.paths != self._current.paths):
            self._finish(self._current)
        self._current = sample and Sample(sample.paths, alias=sample.alias)

    def _is_outdated(self, sample: Sample) -> bool:
        """A job may have been killed between an input's last record and its output."""
        is_last = path_key(sample.source) == next(reversed(self._index()), None)
        return is_last or not self._targets[sample.source].exists()

    def _finish(self, sample: Sample) -> None:
        self._attempted.add(sample.source)
        if self._has_result(sample):
            try:
                self._publish([sample], self._targets[sample.source])
            except OSError:  # such as a full disk, which would strike every output
                raise
            except Exception as error:
                self.errors.append(f"{sample.label}: {cause_of(error)}")


def _output_names(samples: Samples, root: PurePath, suffix: str) -> dict[str, PurePath]:
    """Inputs that differ only in their suffixes keep those, as in a.png.pdf and a.jpg.pdf."""
    names = {}
    for sample in samples:
        path = PurePath(os.path.abspath(sample.paths[0]))
        is_below = sample.alias is None and path.is_relative_to(root)
        names[sample.source] = path.relative_to(root) if is_below else PurePath(path.name)
    stems = Counter(str(name.with_suffix("")).lower() for name in names.values())
    for source, name in names.items():
        is_shared = stems[str(name.with_suffix("")).lower()] > 1
        names[source] = PurePath(f"{name}{suffix}") if is_shared else name.with_suffix(suffix)
    for shared, count in Counter(map(os.path.normcase, names.values())).items():
        if count > 1:
            raise InputError(f"two inputs would both be saved as {shared}; rename one")
    return names
