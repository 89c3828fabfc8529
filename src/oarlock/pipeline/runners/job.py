"""What is done to each sample, wherever that happens."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from oarlock.core.types import Array
from oarlock.engines.precision import usable_precision
from oarlock.engines.protocol import FALLBACK_NOTICE
from oarlock.errors import InputError, OarlockError
from oarlock.frontends.common.boundary import offsets_name
from oarlock.machine.cores import default_threads
from oarlock.model.model import token_facts
from oarlock.model.predictor import with_threads
from oarlock.pipeline.inputs.images import Decoding, decode_image, encode_png
from oarlock.pipeline.inputs.items import Item
from oarlock.pipeline.inputs.page import Page
from oarlock.pipeline.inputs.sources import Sample, read_arrays
from oarlock.pipeline.options import PipelineOptions
from oarlock.pipeline.outputs.draw import encode_preview, mask_image, paint
from oarlock.pipeline.postprocessing import Decoded, LabelCountError
from oarlock.pipeline.postprocessing.table import Table
from oarlock.pipeline.postprocessing.text import Text
from oarlock.pipeline.tasks.simple import Task
from oarlock.pipeline.tasks.stages import Predictors, Stage


@dataclass(frozen=True)
class Job:
    """Sent whole to a cluster's workers."""

    stages: tuple[Stage, ...]  # the model, then those of --then
    aids: dict[str, Stage]  # by their keywords, such as `page_orientation`
    task: Task | None  # without one, results are arrays
    options: PipelineOptions
    decoding: Decoding
    rereader: Stage | None = None  # the recognizer again, for what its int8 form doubts

    @property
    def all_stages(self) -> list[Stage]:
        return [*self.stages, *self.aids.values(), *filter(None, [self.rereader])]

    @property
    def takes_arrays(self) -> bool:
        return len(self.stages) == 1 and not self.aids

    @property
    def gives_text(self) -> bool:
        configuration = self.stages[-1].configuration
        return configuration is not None and isinstance(configuration.postprocessor, Text)

    @property
    def gives_lines(self) -> bool:
        return len(self.stages) > 1

    @property
    def generates(self) -> bool:
        return token_facts(self.stages[0].model) is not None

    def lack_for(self, format: str) -> str | None:
        """Why its results cannot be exported in the format of this name, if they cannot."""
        if (processor := self.stages[0].processor) and self.task:
            lacks_tables = (
                format == "csv" and processor.task != "table" and "layout" not in self.aids
            )
            return "a .csv file holds tables; give `task='table'`" if lacks_tables else None
        first = self.stages[0].configuration
        has_tables = "tables" in self.aids or isinstance(first and first.postprocessor, Table)
        if format == "txt" and not self.gives_text:
            return "a .txt file holds text, but this run reads none; save it as .jsonl"
        if format == "csv" and not (self.gives_lines and has_tables):
            return "a .csv file holds tables, but this run reads none; give `tables=`"
        if format in ("pdf", "md", "hocr") and not self.gives_lines:
            return f"a .{format} file needs OCR: a detector, and a recognizer after `*then`"
        return None

    @property
    def notice(self) -> str | None:
        configuration = self.stages[0].configuration
        reason = configuration and configuration.undecodable
        return f"giving arrays, since {reason}" if reason else None


@dataclass
class Result:
    sample: Sample
    decoded: Decoded = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)  # if nothing was decoded
    images: dict[str, bytes] = field(default_factory=dict)  # PNG files, by their key in a record
    error: str | None = None
    notice: str | None = None  # about the machine that ran it

    def record(self) -> dict[str, Any]:
        """What JSON can hold. Each caller adds the images in its own way."""
        record = self.sample.record() | self.decoded
        if self.arrays:
            record["outputs"] = {name: _as_lists(array) for name, array in self.arrays.items()}
        return record


def _as_lists(array: Array) -> Any:
    return (np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array).tolist()


def failure(sample: Sample, error: Exception) -> Result:
    return Result(sample, error=cause_of(error))


def cause_of(error: Exception) -> str:
    if isinstance(error, OarlockError):
        return str(error)
    kind = "out of memory" if isinstance(error, MemoryError) else type(error).__name__
    return f"{kind}: {error}".removesuffix(": ")


class Runner:
    """A compiled job, which threads may share."""

    def __init__(self, job: Job, threads: int | None) -> None:
        self.job = job
        asked = job.options.precision  # another engine must refuse it on any processor
        precision = usable_precision(asked) if job.options.engine == "native" else asked
        self.notice = None if precision == asked else FALLBACK_NOTICE
        compiled = {
            stage: stage.compile(job.options.engine, threads, precision) for stage in job.all_stages
        }
        self.predictors = Predictors(compiled, threads or default_threads())

    def on_one_thread(self) -> Predictors:
        """For callers who are so many that each should keep to one core."""
        if self.predictors.threads == 1:
            return self.predictors
        compiled = {
            stage: predictor if stage.per_line else with_threads(predictor, 1)
            for stage, predictor in self.predictors.by_stage.items()
        }
        return Predictors(compiled, 1)

    def attempt(self, item: Item, predictors: Predictors) -> Result:
        """As `process`, but a fault of this one item is its result."""
        try:
            result = self.process(item, predictors, self.job.options.draw)
        except LabelCountError:
            raise
        except Exception as error:
            result = failure(item.sample, error)
        result.notice = self.notice
        return result

    def process(
        self, item: Item, predictors: Predictors, draw: bool, as_preview: bool = False
    ) -> Result:
        """`predictors` are this runner's, with the caller's deadline or turn."""
        sample, content = item.sample, item.content
        first = self.job.stages[0]
        if isinstance(content, Exception):
            raise content
        if isinstance(content, Page):
            page = content
        elif sample.is_image:
            page = Page(decode_image(content[0], self.job.decoding))
        elif self.job.takes_arrays:
            outputs = predictors.run(first, read_arrays(sample, content, first.input_names))
            return Result(sample, arrays=outputs_by_name(first, outputs))
        else:
            raise InputError("`*then` and `page_orientation=` read images, not arrays")
        resolution: Decoded = {"dpi": page.dpi} if page.dpi else {}
        if self.job.options.words or self.job.options.blocks:
            resolution["size"] = list(page.rgb.shape[1::-1])
        if self.job.task is not None:
            decoded = resolution | self.job.task(predictors, page)
            encode = encode_preview if as_preview else encode_png
            images = {"drawing": encode(paint(page.rgb, decoded, self.job.options))} if draw else {}
            images |= {key: encode_png(image) for key, image in _take_images(decoded).items()}
            return Result(sample, decoded, {}, images)
        outputs = predictors.run(first, first.feed(page.rgb))
        return Result(sample, resolution, outputs_by_name(first, outputs))


def _take_images(decoded: Decoded) -> dict[str, Image.Image]:
    """Takes out of `decoded` what JSON cannot hold."""
    images = {}
    if "mask" in decoded:
        images["mask"] = mask_image(decoded.pop("mask"))
    if "picture" in decoded:
        images["picture"] = Image.fromarray(decoded.pop("picture"))
    return images


def outputs_by_name(stage: Stage, outputs: Sequence[Any]) -> dict[str, Array]:
    arrays = {}
    for info, output in zip(stage.model.outputs, outputs):
        arrays[info.name] = np.asarray(output)
        lod = getattr(output, "lod", ())
        for level, offsets in enumerate(lod):
            arrays[offsets_name(info.name, level, len(lod))] = np.array(offsets, np.int64)
    return arrays
