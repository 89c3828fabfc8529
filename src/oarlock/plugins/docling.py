"""An OCR engine for docling, which finds it through the entry point group `docling`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar

from docling.datamodel.pipeline_options import OcrOptions
from docling.datamodel.settings import settings
from docling.models.base_ocr_model import BaseOcrModel
from docling.utils.profiling import TimeRecorder
from docling_core.types.doc import BoundingBox, CoordOrigin
from docling_core.types.doc.page import BoundingRectangle, TextCell
from pydantic import ConfigDict, Field

import oarlock
from oarlock.machine.cores import default_threads


def ocr_engines() -> dict[str, list[type[BaseOcrModel]]]:
    return {"ocr_engines": [OarlockOcrModel]}


class OarlockOcrOptions(OcrOptions):
    """Its own fields are the keywords of `oarlock.Pipeline.ocr`."""

    kind: ClassVar[str] = "oarlock"
    model_config = ConfigDict(extra="forbid")

    lang: list[str] = Field([], description="Pick a recognizer that reads all of these.")
    models: str | None = Field(None, description="A size or generation, such as tiny or PP-OCRv5.")
    detector: str | Path | None = Field(None, description="Find lines with this model.")
    recognizer: str | Path | None = Field(None, description="Recognize lines with this model.")
    classifier: str | Path | None = Field(
        None, description="Turn lines upright with this model, or with none."
    )
    labels: str | Path | None = Field(None, description="The dictionary, if the model has none.")


class OarlockOcrModel(BaseOcrModel):
    multiple_languages = True

    def __init__(self, *, options: OarlockOcrOptions, accelerator_options: Any, **others: Any):
        super().__init__(options=options, accelerator_options=accelerator_options, **others)
        if self.enabled:
            self._pipeline = oarlock.Pipeline.ocr(
                options.models,
                "+".join(language.short_tag() for language in self.languages) or None,
                detector=options.detector,
                recognizer=options.recognizer,
                classifier=options.classifier,
                labels=options.labels,
                threads=min(accelerator_options.num_threads, default_threads()),
            )

    @classmethod
    def get_options_type(cls) -> type[OarlockOcrOptions]:
        return OarlockOcrOptions

    def __call__(self, conv_res: Any, page_batch: Iterable[Any]) -> Iterator[Any]:
        for page in page_batch:
            if self.enabled and page._backend.is_valid():
                with TimeRecorder(conv_res, "ocr"):
                    regions = [region for region in self.get_ocr_rects(page) if region.area()]
                    cells = [cell for region in regions for cell in self._cells(page, region)]
                    self.post_process_cells(cells, page, conv_res)
                if settings.debug.visualize_ocr:
                    self.draw_ocr_rects_and_cells(conv_res, page, regions)
            yield page

    def _cells(self, page: Any, region: BoundingBox) -> Iterator[TextCell]:
        scale = self.options.scale
        image = page._backend.get_page_image(scale=scale, cropbox=region)
        for line in self._pipeline(image)["lines"]:
            corners = {}
            # Docling's corners run the other way around, from the bottom left.
            for number, (x, y) in enumerate(reversed(line["corners"])):
                corners[f"r_x{number}"] = region.l + x / scale
                corners[f"r_y{number}"] = region.t + y / scale
            yield TextCell(
                rect=BoundingRectangle(**corners, coord_origin=CoordOrigin.TOPLEFT),
                text=line["text"],
                orig=line["text"],
                confidence=line["score"],
                from_ocr=True,
            )
