"""The job for PaddleOCR-VL: on whole images, or on the regions that `layout=` finds."""

from __future__ import annotations

from oarlock.errors import InputError, UnsupportedError
from oarlock.model import Model
from oarlock.model.model import summary_of, token_facts
from oarlock.pipeline.configuration.processor import PROMPTS, read_processor
from oarlock.pipeline.options import PipelineOptions
from oarlock.pipeline.runners.models import JobModels
from oarlock.pipeline.tasks.simple import Task
from oarlock.pipeline.tasks.stages import Stage
from oarlock.pipeline.tasks.vision_language.reader import ReadImage, ReadRegions

_TAKEN = {"task", "raw", "outputs", "blocks", "fast", "max_new_tokens"}
_OTHER_NAMES = {"ocr": "text", "seals": "seal"}


def generating_stage(model: Model, options: PipelineOptions) -> Stage:
    if options.words:
        raise UnsupportedError(
            "PaddleOCR-VL does not say where words are, so it gives no .pdf, .hocr or `words=True`"
        )
    given = options.given("preprocessing", "postprocessing", "task", "ocr")
    if misfits := [*given.keys() - _TAKEN, *["draw_text"] * options.draw_text]:
        raise InputError(f"`{min(misfits)}=` is not for PaddleOCR-VL")
    name = (options.task or "text").lower()
    if (task := _OTHER_NAMES.get(name, name)) not in PROMPTS:
        raise InputError(f"PaddleOCR-VL has the tasks {', '.join(PROMPTS)}; got {options.task!r}")
    facts = token_facts(model)
    assert facts is not None
    processor = read_processor(summary_of(model).side_files, facts, task, options.max_new_tokens)
    return Stage(model, None, precision="int8" if options.fast else None, processor=processor)


def refuse_other_models(models: JobModels) -> None:
    others = ["*then"] * bool(models.then)
    others += [f"{name}=" for name in models.aids if name not in ("layout", "page_orientation")]
    if others:
        raise InputError(
            f"PaddleOCR-VL reads text, tables and formulas itself, so omit `{others[0]}`"
        )


def generating_task(stage: Stage, layout: Stage | None, options: PipelineOptions) -> Task | None:
    gives_tokens = [each.name for each in stage.model.outputs] == ["tokens"]
    if layout and (options.raw or options.task or not gives_tokens):
        raise InputError("`layout=` picks each region's task, so omit `task=` and `raw=True`")
    if options.raw or not gives_tokens:
        return None
    return ReadRegions(stage, layout) if layout else ReadImage(stage, options.blocks)
