"""What is done to each sample, wherever that happens."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oarlock.core.types import Array
from oarlock.engines.precision import usable_precision
from oarlock.engines.protocol import FALLBACK_NOTICE
from oarlock.errors import InputError, OarlockError
from oarlock.lower.boundary import offsets_name
from oarlock.model import Model
from oarlock.pipeline.decode import Decoded, LabelCountError
from oarlock.pipeline.decode.text_boxes import cut_out
from oarlock.pipeline.draw import mask_picture, paint
from oarlock.pipeline.pictures import decode_picture, encode_png
from oarlock.pipeline.recipe import Recipe
from oarlock.pipeline.sources import Sample, read_arrays


@dataclass(frozen=True)
class Stage:
    model: Model
    recipe: Recipe | None  # None if no sample is a picture


@dataclass(frozen=True)
class Job:
    """Sent whole to a cluster's workers. A second stage reads the lines that the first finds."""

    stages: tuple[Stage, ...]
    engine: str = "native"
    threads: int | None = None
    draw: bool = False
    precision: str = "float32"  # as asked for; each machine uses it if it can


@dataclass
class Result:
    sample: Sample
    decoded: Decoded = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)  # if nothing was decoded
    pictures: dict[str, bytes] = field(default_factory=dict)  # PNG files: "mask" and "drawing"
    error: str | None = None
    notice: str | None = None  # about the machine that ran it


def failure(sample: Sample, error: Exception) -> Result:
    if isinstance(error, OarlockError):
        return Result(sample, error=str(error))
    kind = "out of memory" if isinstance(error, MemoryError) else type(error).__name__
    return Result(sample, error=f"{kind}: {error}".removesuffix(": "))


class Runner:
    """A compiled job. Several threads call `process`; they take turns only to run a model."""

    def __init__(self, job: Job, threads: int | None) -> None:
        self._job = job
        precision = usable_precision(job.precision)
        self._notice = None if precision == job.precision else FALLBACK_NOTICE
        self._predictors = [
            stage.model.compile(job.engine, threads, precision=precision) for stage in job.stages
        ]
        self._turn = threading.Lock()

    def process(self, sample: Sample, contents: Sequence[bytes] | None = None) -> Result:
        """`contents` are the sample's files, if they were read elsewhere."""
        result = self._process(sample, contents)
        result.notice = self._notice
        return result

    def _process(self, sample: Sample, contents: Sequence[bytes] | None) -> Result:
        try:
            contents = sample.read() if contents is None else contents
            if sample.is_picture:
                return self._process_picture(sample, decode_picture(contents[0]))
            inputs = read_arrays(sample, contents, self._input_names(0))
            return Result(sample, arrays=self._by_name(self._run(0, inputs)))
        except LabelCountError:
            raise
        except Exception as error:  # whatever one sample raises, the rest go on
            return failure(sample, error)

    def _process_picture(self, sample: Sample, rgb: Array) -> Result:
        outputs, decoded = self._look(0, rgb)
        if decoded is None:
            return Result(sample, arrays=self._by_name(outputs))
        if len(self._job.stages) > 1:
            decoded = self._read_lines(rgb, decoded["lines"])
        result = Result(sample, decoded)
        if self._job.draw:
            result.pictures["drawing"] = encode_png(paint(rgb, decoded))
        if "mask" in decoded:
            result.pictures["mask"] = encode_png(mask_picture(decoded.pop("mask")))
        return result

    def _read_lines(self, rgb: Array, boxes: Sequence[Decoded]) -> Decoded:
        lines = []
        for box in boxes:
            _, read = self._look(1, cut_out(rgb, box["corners"]))
            if read and read["text"]:
                lines.append({**read, "corners": box["corners"], "box_score": box["score"]})
        return {"text": "\n".join(line["text"] for line in lines), "lines": lines}

    def _look(self, stage: int, rgb: Array) -> tuple[list[Any], Decoded | None]:
        recipe = self._job.stages[stage].recipe
        assert recipe is not None
        frame = recipe.prepare(rgb)
        outputs = self._run(stage, recipe.feed(frame, self._input_names(stage)))
        if recipe.decoder is None:
            return outputs, None
        arrays = [np.asarray(output) for output in outputs]
        if np.isnan(arrays[0]).any():
            raise InputError("the model gave NaN for it; --raw shows the arrays")
        return outputs, recipe.decoder(arrays, frame)

    def _run(self, stage: int, inputs: Mapping[str, Any]) -> list[Any]:
        with self._turn:  # one run already uses every thread that was asked for
            return self._predictors[stage].run(inputs)

    def _input_names(self, stage: int) -> list[str]:
        return [info.name for info in self._job.stages[stage].model.inputs]

    def _by_name(self, outputs: Sequence[Any]) -> dict[str, Array]:
        arrays = {}
        for info, output in zip(self._job.stages[0].model.outputs, outputs):
            arrays[info.name] = np.asarray(output)
            lod = getattr(output, "lod", ())
            for level, offsets in enumerate(lod):
                arrays[offsets_name(info.name, level, len(lod))] = np.array(offsets, np.int64)
        return arrays
