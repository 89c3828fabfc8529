"""Tell apart jobs whose results must not share a file.

An identity is made only of what the user gave: the model's files and the options. So it stays the
same from one release to the next, and users' files rely on that.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property

from oarlock.formats.files import File
from oarlock.model import Model
from oarlock.model.model import files_of, summary_of
from oarlock.pipeline.configuration import outline, toolkits_files
from oarlock.pipeline.configuration.model_yml import MODEL_YML
from oarlock.pipeline.inputs.pdf.document import DEFAULT_DPI
from oarlock.pipeline.outputs.bare_hash import SETTINGS_OF_BARE_HASHES, bare_hashes, is_bare_hash
from oarlock.pipeline.runners.job import Job
from oarlock.pipeline.tasks.stages import Stage


def _settings(job: Job) -> dict[str, object]:
    """All that changes a result, by its flag. None stands for an option at its default.

    So a file that was saved before an option existed still resumes.
    """
    options = job.options
    given = options.given("preprocessing", "postprocessing", "task", "ocr", "input", "engine")
    given |= {
        "engine": options.engine,
        "labels": options.labels and _digest(_labels_of(job.stages[-1])),
        "outputs": options.outputs and _digest(options.outputs),
        # A record says if its page was drawn at another than the default.
        "dpi": None if options.dpi in (None, DEFAULT_DPI) else f"{options.dpi:g}",
    }
    return {
        "model": _stage_digest(job.stages[0]),
        "then": "+".join(map(_stage_digest, job.stages[1:])) or None,
        **{name.replace("_", "-"): _stage_digest(stage) for name, stage in job.aids.items()},
        **{name.replace("_", "-"): value for name, value in sorted(given.items())},
    }


class Identity:
    """Written in each record as `text`, such as "model=5d41402abc4b engine=native size=32,32"."""

    def __init__(self, job: Job) -> None:
        self._stages, self._options = job.stages, job.options
        self._settings = {
            name: ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
            for name, value in _settings(job).items()
            if value is not None
        }
        self.text = " ".join(f"{name}={value}" for name, value in self._settings.items())

    def difference(self, saved: str) -> str | None:
        """How the job that wrote `saved` differs from this one, if it does."""
        if saved == self.text:
            return None
        if is_bare_hash(saved):
            for name, value in self._settings.items():
                if name not in SETTINGS_OF_BARE_HASHES:
                    return f"{name} was not set and is {value}"
            return None if saved in self._bare_hashes else f"its job is {saved}"
        before = dict(setting.split("=") for setting in saved.split())
        changes = [
            f"{name} was {before.get(name, 'not set')} and is {self._settings.get(name, 'not set')}"
            for name in before | self._settings
            if before.get(name) != self._settings.get(name)
        ]
        return "; ".join(changes) or None

    @cached_property
    def _bare_hashes(self) -> set[str]:
        return bare_hashes(self._stages, self._options)


def ignores_model_yml(saved: str, model: Model) -> bool:
    """Whether the job that wrote `saved` ran this model without reading that file."""
    others = {k: data for k, data in summary_of(model).side_files.items() if k != MODEL_YML}
    return bool(saved) and (is_bare_hash(saved) or _model_digest(model, others) in saved)


def _labels_of(stage: Stage) -> tuple[str, ...] | None:
    return getattr(stage.configuration and stage.configuration.postprocessor, "labels", None)


def _stage_digest(stage: Stage) -> str:
    if stage.processor:
        files = summary_of(stage.model).side_files
        texts = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
        return _digest([_file_hashes(stage.model), texts])
    # Arrays go to the model as they are, whatever these files say.
    return _model_digest(
        stage.model, summary_of(stage.model).side_files if stage.configuration else {}
    )


def _model_digest(model: Model, side_files: Mapping[str, bytes]) -> str:
    described = {name: outline(data) for name, data in toolkits_files(side_files).items()}
    return _digest([_file_hashes(model), described])


def _file_hashes(model: Model) -> list[object]:
    """The program and the weights, wherever they are kept."""
    snapshot = files_of(model)
    assert snapshot is not None
    stored = snapshot.contents(lambda file: file)
    weights: Mapping[str, File]
    if isinstance(stored["params"], File):
        weights = {"": stored["params"]}
    else:
        others = {stored["name"], MODEL_YML, *summary_of(model).side_files}
        beside = {name: data for name, data in stored["beside"].items() if name not in others}
        weights = beside | (stored["params"] or {})
    # Loose weights are told apart by the order of their names.
    files = [stored["program"], *(weights[name] for name in sorted(weights))]
    return list(map(_file_hash, files))


def _file_hash(file: File) -> str:
    digest = hashlib.sha256()
    for part in file.parts():
        digest.update(part)
    return digest.hexdigest()


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]
