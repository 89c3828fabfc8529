"""Tell apart jobs whose results must not share a file.

An identity is made only of what the user gave: the model's files and the options. So it stays the
same from one release to the next, and users' files rely on that.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from oarlock.model import Model
from oarlock.model.model import program_of
from oarlock.pipeline.choices import task_of
from oarlock.pipeline.config import outline
from oarlock.pipeline.job import Job
from oarlock.pipeline.labels import label_on
from oarlock.pipeline.settings import DEFAULT_DPI
from oarlock.pipeline.stages import Stage

# What could be set when a job was named by a bare hash. Never add to it.
_SETTINGS_OF_BARE_HASHES = {
    *("model", "then", "engine", "size", "mean", "std", "bgr"),
    *("task", "labels", "threshold", "raw"),
}
_ONCE_UNDECODED = {
    "table": "the postprocessing step TableLabelDecode is not supported",
    "features": "the postprocessing step NormalizeFeatures is not supported",
    "unwarping": "",
}


def _settings(job: Job) -> dict[str, object]:
    """All that changes a result, by the name of its option.

    A new setting must be None at its default, so that files saved without it still resume.
    """
    settings, choices = job.settings, job.settings.choices
    return {
        "model": _stage_digest(job.stages[0]),
        "then": "+".join(map(_stage_digest, job.stages[1:])) or None,
        "engine": settings.engine,
        "precision": None if settings.precision == "float32" else settings.precision,
        **asdict(choices),
        "labels": choices.labels and _digest(_labels_of(job.stages[-1])),
        "raw": choices.raw or None,
        "outputs": settings.outputs and _digest(settings.outputs),
        "page-orientation": job.page_stage and _stage_digest(job.page_stage),
        "columns": settings.columns or None,
        "keep-size": settings.keep_size or None,
        "dpi": None if settings.dpi == DEFAULT_DPI else f"{settings.dpi:g}",
    }


class Identity:
    """Written in each record as `text`, such as "model=5d41402abc4b engine=native size=32,32"."""

    def __init__(self, job: Job) -> None:
        self._stages, self._label_lines = job.stages, job.settings.choices.labels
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
                if name not in _SETTINGS_OF_BARE_HASHES:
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
        *others, last = self._stages
        forms = {_with_lines_as_labels(last, self._label_lines), _undecoded(last)}
        return {_bare_hash([*others, stage]) for stage in forms}


def is_bare_hash(saved: str) -> bool:
    """Oarlock 0.1 named a job by a hash that leaves out the engine and the ops' attributes."""
    return "=" not in saved


def _bare_hash(stages: Sequence[Stage]) -> str:
    """This spells out the recipe's classes, so a field added to one needs `repr=False`."""
    digest = hashlib.sha256()
    for stage in stages:
        program = program_of(stage.model)
        digest.update(ascii(stage.recipe).encode())
        digest.update(ascii(list(program.op_types())).encode())
        for _, weight in sorted(program.weights.items()):
            digest.update(weight.tobytes())
    return digest.hexdigest()[:8]


def _with_lines_as_labels(stage: Stage, lines: tuple[str, ...] | None) -> Stage:
    """Oarlock 0.1 took a file's lines as they were. If that shifted labels, nothing may match."""
    labels = _labels_of(stage)
    if stage.recipe is None or not lines or not labels:
        return stage
    if any(label_on(line) != label_on(label) for line, label in zip(lines, labels)):
        return stage
    decoder: Any = stage.recipe.decoder
    return replace(stage, recipe=replace(stage.recipe, decoder=replace(decoder, labels=lines)))


def _undecoded(stage: Stage) -> Stage:
    """Oarlock 0.1 gave arrays for some tasks, and its hash took in the reason."""
    task = task_of(stage.recipe and stage.recipe.decoder)
    if stage.recipe is None or task not in _ONCE_UNDECODED:
        return stage
    recipe = replace(stage.recipe, decoder=None, undecodable=_ONCE_UNDECODED[task])
    return replace(stage, recipe=recipe)


def _labels_of(stage: Stage) -> tuple[str, ...] | None:
    return getattr(stage.recipe and stage.recipe.decoder, "labels", None)


def _stage_digest(stage: Stage) -> str:
    # Arrays go to the model as they are, whatever these files say.
    side_files = program_of(stage.model).side_files if stage.recipe else {}
    described = {name: outline(data) for name, data in side_files.items()}
    return _digest([_file_hashes(stage.model), described])


def _file_hashes(model: Model) -> list[object]:
    """The program and the weights, wherever they are kept."""
    program = program_of(model)
    assert program.files is not None
    stored = program.files.contents()
    weights: Mapping[str, bytes]
    if isinstance(stored["params"], bytes):
        weights = {"": stored["params"]}
    else:
        others = {stored["name"], *program.side_files}
        beside = {name: data for name, data in stored["beside"].items() if name not in others}
        weights = beside | (stored["params"] or {})
    # Loose weights are told apart by the order of their names.
    files = [stored["program"], *(weights[name] for name in sorted(weights))]
    return [hashlib.sha256(data).hexdigest() for data in files]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]
