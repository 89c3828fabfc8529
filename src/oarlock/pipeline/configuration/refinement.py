"""The three settings with which PaddleX refines a detector's boxes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from oarlock.errors import ModelError
from oarlock.pipeline.configuration.fields import Fields
from oarlock.pipeline.postprocessing.refinement import Refinement

_T = TypeVar("_T")


def read_refinement(root: Fields, labels: Sequence[str]) -> Refinement:
    return Refinement(
        nms=root.flag("layout_nms", False),
        merge_modes=_by_class(root, "layout_merge_bboxes_mode", _merge_mode),
        unclip_ratios=_by_class(root, "layout_unclip_ratio", _ratios),
        formula_class=labels.index("formula") if "formula" in labels else None,
    )


def refinement_asked(root: Fields) -> str | None:
    """The name of one of the settings, if the file has any."""
    keys = [key for key in ("layout_unclip_ratio", "layout_merge_bboxes_mode") if root.has(key)]
    return keys[0] if keys else "layout_nms" if root.flag("layout_nms", False) else None


def _by_class(root: Fields, key: str, read: Callable[[Fields, str], _T]) -> dict[int | None, _T]:
    if not root.has_section(key):
        return {None: read(root, key)} if root.has(key) else {}
    section = root.section(key)
    return {int(name): read(section, name) for name in section.numbered_names()}


def _merge_mode(fields: Fields, key: str) -> str:
    return fields.choice(key, "union", "large", "small")


def _ratios(fields: Fields, key: str) -> tuple[float, float]:
    ratios = fields.numbers(key)
    if len(ratios) > 2 or min(ratios) <= 0:
        raise ModelError(
            f"layout_unclip_ratio takes one ratio above 0, or one each for width and height; "
            f"got {list(ratios)}"
        )
    return ratios[0], ratios[-1]
