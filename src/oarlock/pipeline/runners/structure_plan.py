"""The stages for `layout=`, `tables=` and `formulas=`."""

from __future__ import annotations

from oarlock.errors import InputError
from oarlock.model import Model
from oarlock.pipeline.configuration.outputs import task_shown_by
from oarlock.pipeline.configuration.overrides import choose_configuration, own_task
from oarlock.pipeline.options import PipelineOptions
from oarlock.pipeline.tasks.stages import Stage
from oarlock.pipeline.tasks.structure.regions import kind_of


def layout_stage(model: Model) -> Stage:
    task = "layout" if task_shown_by(model.outputs) == "layout" else own_task(model)
    if task not in ("layout", "objects"):
        got = "one whose file does not say" if task == "arrays" else f"one for {task}"
        raise InputError(f"expected a model that finds a page's regions, got {got}")
    configuration = choose_configuration(model, PipelineOptions(task=task))
    if configuration.postprocessor is None:
        raise InputError(f"cannot decode this model's results: {configuration.undecodable}")
    labels = getattr(configuration.postprocessor, "labels", None)
    if not labels:
        raise InputError("the model has no labels; keep its inference.yml beside it")
    if not any(map(kind_of, labels)):
        raise InputError(
            f"expected labels such as text, title, table and figure, got {', '.join(labels[:5])}"
        )
    return Stage(model, configuration)


def table_stage(model: Model) -> Stage:
    if own_task(model) == "arrays":
        raise InputError("expected a table model, such as SLANet_plus, with its inference.yml")
    return Stage(model, choose_configuration(model, PipelineOptions(task="table")))


def formula_stage(model: Model) -> Stage:
    return Stage(model, choose_configuration(model, PipelineOptions(task="formula")))


STRUCTURE_STAGES = {"layout": layout_stage, "tables": table_stage, "formulas": formula_stage}
