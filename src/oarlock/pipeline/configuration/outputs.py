"""The tasks that a model's file does not name, but that its declared outputs show."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.model import TensorInfo
from oarlock.pipeline.postprocessing.layout import ORDERED_COLUMNS
from oarlock.pipeline.postprocessing.picodet import are_heads
from oarlock.pipeline.postprocessing.table import USUAL_CLASSES


def task_shown_by(outputs: Sequence[TensorInfo]) -> str | None:
    """Each toolkit's reader heeds only the tasks that its own models can have."""
    ranks = [len(info.dims or ()) for info in outputs]
    if ranks[1:] == [1, 1, 3]:
        return "instances"
    if not outputs or outputs[0].dtype.kind != "f" or not (dims := outputs[0].dims):
        return None
    if are_heads([info.dims or () for info in outputs]):
        return "objects"
    if len(dims) == 2 and dims[1] in ORDERED_COLUMNS:
        return "layout"
    if [(info.dims or ())[2:] for info in outputs] == [(8,), (USUAL_CLASSES,)]:
        return "table"
    if ranks == [4]:
        return {1: "anomalies", 3: "unwarping", -1: "unwarping"}.get(dims[1])
    return None
