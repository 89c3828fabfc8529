"""`oarlock.Pipeline`."""

from __future__ import annotations

import inspect
import io
import os
import uuid
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from oarlock.errors import InputError, UnsupportedError
from oarlock.formats.read import Source
from oarlock.model import Model
from oarlock.pipeline.inputs.images import pixels_in_memory
from oarlock.pipeline.inputs.items import Item, PageFilter, items_in, read_items
from oarlock.pipeline.inputs.page import Page
from oarlock.pipeline.inputs.pdf.document import DEFAULT_DPI
from oarlock.pipeline.inputs.sources import IN_MEMORY, Sample, find_samples
from oarlock.pipeline.ocr_models import choose_ocr
from oarlock.pipeline.options import DEFAULTS, PipelineOptions
from oarlock.pipeline.runners.job import Result, Runner
from oarlock.pipeline.runners.local import Mapper, run_locally
from oarlock.pipeline.runners.models import JobModels
from oarlock.pipeline.runners.plan import plan_job

_PICKLE_VERSION = 2


class Pipeline:
    """What `oarlock run` does: images and documents in, decoded records out.

    Each model is a Model or anything that `load` takes. Those after the first are `--then`'s, and
    the keywords are the command's other options. Any number of threads may share one.
    """

    __module__ = "oarlock"  # pickles must not depend on the package's layout

    def __init__(
        self,
        model: Model | Source,
        *then: Model | Source,
        page_orientation: Model | Source | None = None,
        params: Source | None = None,
        layout: Model | Source | None = None,
        tables: Model | Source | None = None,
        formulas: Model | Source | None = None,
        **options: Any,
    ) -> None:
        if unknown := options.keys() - DEFAULTS.keys():
            raise TypeError(f"Pipeline() got an unexpected keyword argument {min(unknown)!r}")
        checked = PipelineOptions(**options)
        self._models = JobModels.load(
            model,
            then,
            params,
            checked.outputs,
            page_orientation=page_orientation,
            layout=layout,
            tables=tables,
            formulas=formulas,
        )
        self._job = job = plan_job(self._models, checked)
        self._runner = Runner(job, checked.threads)
        for notice in filter(None, (job.notice, self._runner.notice)):
            warnings.warn(notice, stacklevel=2)

    @classmethod
    def ocr(
        cls,
        models: Model | Source | None = None,
        lang: str | None = None,
        *,
        detector: Model | Source | None = None,
        recognizer: Model | Source | None = None,
        classifier: Model | Source | None = None,
        **options: Any,
    ) -> Pipeline:
        """What `oarlock ocr` does, with published models that are downloaded once.

        `models` is a size or a generation, such as "tiny" or "PP-OCRv5", or else PaddleOCR-VL.
        `lang` is a language's code. The other keywords are those of `Pipeline`.
        """
        chosen = choose_ocr(
            models, lang, detector=detector, recognizer=recognizer, classifier=classifier
        )
        layout = options.pop("layout", None) or chosen.layout
        return cls(*chosen.models, layout=layout, **chosen.defaults | options)

    def __call__(self, picture: Any) -> dict[str, Any]:
        """The record for a path, a file's bytes, a PIL image or an RGB array."""
        (item,) = self._items(picture, _only_page)
        return _record(self._runner.process(item, self._runner.predictors, self._job.options.draw))

    def map(self, inputs: Any, scheduler: str | None = None) -> Iterator[dict[str, Any]]:
        """Records in order, one for each image or page. Folders and globs are expanded.

        An input that fails gives a record with `error`, and the rest go on. `scheduler` is the
        address of a Dask cluster to run on.
        """
        is_one = isinstance(inputs, str | bytes | bytearray | memoryview | io.BufferedIOBase)
        is_one = is_one or (isinstance(inputs, np.ndarray) and inputs.ndim < 4)
        if is_one or not isinstance(inputs, Iterable):
            inputs = [inputs]
        raised: list[Exception] = []

        def items() -> Iterator[Item]:
            try:
                for given in inputs:
                    yield from self._items_of_many(given)
            except Exception as error:  # The inputs before it still get their records.
                raised.append(error)

        process = os.getpid()
        with self._mapper(scheduler) as mapper:
            for result in mapper(items()):
                yield _record(result)
                if os.getpid() != process:
                    raise UnsupportedError(
                        "this map began before a fork, and its threads stayed in the parent; "
                        "call map again in the child"
                    )
        if raised:
            raise raised.pop()

    def _mapper(self, scheduler: str | None) -> AbstractContextManager[Mapper]:
        if scheduler is None:
            return run_locally(self._runner)
        from oarlock.pipeline.runners.cluster import (
            run_on_cluster,  # Dask is optional, and slow to import
        )

        return run_on_cluster(self._runner.job, scheduler, uuid.uuid4().hex)

    def _items_of_many(self, given: Any) -> Iterator[Item]:
        if not isinstance(given, str | os.PathLike):
            # The caller may fill the same array again while this one waits for its turn.
            for item in self._items(given, list):
                if isinstance(given, np.ndarray) and isinstance(item.content, Page):
                    item = replace(item, content=Page(np.array(item.content.rgb)))
                yield item
            return
        try:
            samples = find_samples([os.fsdecode(given)], [])
        except InputError as error:
            yield Item(Sample((os.fsdecode(given),)), error)
            return
        for sample in samples:
            yield from read_items(sample, self._job.decoding)

    def _items(self, given: Any, wanted: PageFilter) -> Iterator[Item]:
        try:
            if isinstance(given, str | os.PathLike):
                yield from read_items(Sample((os.fsdecode(given),)), self._job.decoding, wanted)
            elif isinstance(given, bytes | bytearray | memoryview):
                yield from items_in(io.BytesIO(given), IN_MEMORY, self._job.decoding, wanted)
            else:
                yield Item(IN_MEMORY, Page(pixels_in_memory(given, self._job.decoding)))
        except Exception as error:
            yield Item(IN_MEMORY, error)

    def __getstate__(self) -> dict[str, Any]:
        # The model already ends at any `outputs`.
        keywords = vars(self._job.options) | {"outputs": None} | self._models.aids
        models = [self._models.first, *self._models.then]
        return {"version": _PICKLE_VERSION, "models": models, "keywords": keywords}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > _PICKLE_VERSION:
            raise UnsupportedError("a later release pickled this pipeline. Upgrade Oarlock.")
        given = state["keywords"]
        if state["version"] == 1 and given["dpi"] == DEFAULT_DPI:  # its way to say the default
            given = given | {"dpi": None}
        Pipeline.__init__(self, *state["models"], **given)

    def __repr__(self) -> str:
        return f"<Pipeline of {', '.join(map(repr, (self._models.first, *self._models.then)))}>"


def _signature() -> inspect.Signature:
    """With each option spelled out, for `help` and for editors."""
    _, *named, _ = inspect.signature(Pipeline.__init__).parameters.values()
    kind = inspect.Parameter.KEYWORD_ONLY
    options = (inspect.Parameter(name, kind, default=value) for name, value in DEFAULTS.items())
    return inspect.Signature([*named, *options])


Pipeline.__signature__ = _signature()  # type: ignore[attr-defined]


def _only_page(pages: list[Sample]) -> list[Sample]:
    if len(pages) > 1:
        raise InputError(f"it holds {len(pages)} pages; `map` gives a record for each")
    return pages


def _record(result: Result) -> dict[str, Any]:
    if result.error is not None:
        return result.sample.record() | {"error": result.error}
    if "warning" in result.decoded:
        warnings.warn(f"{result.sample.label}: {result.decoded['warning']}", stacklevel=3)
    images = {kind: Image.open(io.BytesIO(png)) for kind, png in result.images.items()}
    return result.record() | images
