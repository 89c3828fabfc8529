"""A warm-up run on dummy input, since kernels are compiled when a model first runs."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from oarlock.analysis.timing import made_up_inputs
from oarlock.errors import OarlockError
from oarlock.model.model import token_facts
from oarlock.pipeline.postprocessing import LabelCountError
from oarlock.pipeline.tasks.stages import Predictors, Stage

_LINE, _IMAGE = (48, 480, 3), (480, 640, 3)
_DYNAMIC_SIZE = 64
_SECONDS = 60  # A loop may never end on dummy input.


def warm_up(stage: Stage, predictors: Predictors) -> None:
    predictors = replace(predictors, deadline=time.monotonic() + _SECONDS)
    if stage.configuration is None:
        shapes = {
            info.name: tuple(
                size if size >= 0 else _DYNAMIC_SIZE if axis else 1
                for axis, size in enumerate(info.dims or ())
            )
            for info in stage.model.inputs
        }
        with suppress(OarlockError):  # the model may reject dummy input
            inputs = made_up_inputs(stage.model, {} if token_facts(stage.model) else shapes)
            predictors.run(stage, inputs)
        return
    rgb = np.full(_LINE if stage.per_line else _IMAGE, 255, np.uint8)
    rgb[16:32, 16:-16] = 0
    try:
        if stage.configuration.postprocessor is None:
            predictors.run(stage, stage.feed(rgb))
        else:
            predictors.predict(stage, rgb)
    except LabelCountError:  # every request would fail
        raise
    except OarlockError:
        pass
