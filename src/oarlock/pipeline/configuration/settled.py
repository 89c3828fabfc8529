"""One model's preprocessing and postprocessing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from PIL import Image

from oarlock.core.types import Array
from oarlock.errors import InputError
from oarlock.pipeline.postprocessing import Postprocessor
from oarlock.pipeline.postprocessing.unwarping import Unwarping
from oarlock.pipeline.preprocessing.resample import Size
from oarlock.pipeline.preprocessing.steps import (
    Frame,
    Normalize,
    PadLine,
    ResizeImage,
    ResizeLine,
    ResizePage,
    Transform,
    with_crops_joined,
)

Color = Literal["RGB", "BGR", "GRAY"]

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
SEAL_SIZING = ResizePage(736, "min")
# PaddleDetection's models take these beside the image.
_GEOMETRY_INPUTS = ("im_shape", "scale_factor", "im_size", "im_info")


@dataclass(frozen=True)
class Configuration:
    steps: tuple[Transform, ...]
    postprocessor: Postprocessor | None = None  # without one, results are arrays
    color: Color = "RGB"
    channels_first: bool = True
    undecodable: str = ""  # why the task that the model's file describes has no postprocessor
    batch: int = 1  # a model may take no other; the image fills each row
    static_graph: bool = False  # such models take `im_shape` and `scale_factor` in longer forms
    padded_im_info: bool = False  # whether the size in `im_info` counts the padding

    def preprocess(self, rgb: Array) -> Frame:
        pixels = rgb
        if self.color == "GRAY":
            pixels = np.asarray(Image.fromarray(rgb).convert("L"))[..., None]
        size = rgb.shape[0], rgb.shape[1]
        frame, steps = Frame(pixels, size, size), with_crops_joined(self.steps)
        if self.color == "BGR":
            # After these steps there are fewer pixels to reorder, and normalizing copies anyway.
            while steps and isinstance(steps[0], ResizePage | ResizeLine | ResizeImage):
                frame = steps.pop(0)(frame)
            frame = replace(frame, pixels=frame.pixels[..., 2::-1])
        for step in steps:
            frame = step(frame)
        return frame

    def feed(self, frame: Frame, names: Sequence[str]) -> dict[str, Array]:
        """A batch for each of a model's inputs."""
        pixels = frame.pixels.transpose(2, 0, 1) if self.channels_first else frame.pixels
        values = {
            "im_shape": (*frame.source, 1) if self.static_graph else np.round(frame.extent).clip(1),
            "scale_factor": frame.scale[::-1] * 2 if self.static_graph else frame.scale,
            "im_size": frame.source,
            "im_info": (*(frame.size if self.padded_im_info else frame.extent), frame.factor),
            image_input(names): pixels,
        }
        dtypes = {name: np.int32 if name == "im_size" else np.float32 for name in names}
        rows = {name: np.ascontiguousarray(values[name], dtypes[name])[None] for name in names}
        return rows if self.batch == 1 else {k: v.repeat(self.batch, 0) for k, v in rows.items()}


# PaddleX's unwarping model has a file that lists no steps.
UNWARPING = Configuration((Normalize((0.0,), (255.0,)),), Unwarping(), "BGR")


def image_input(names: Sequence[str]) -> str:
    others = [name for name in names if name not in _GEOMETRY_INPUTS]
    if len(others) != 1:
        raise InputError(
            f"an image fills one input, but the model takes {', '.join(names) or 'none'}; "
            "give them in a .npz file"
        )
    return others[0]


def line_steps(size: Size, widest: int = 3200) -> tuple[Transform, ...]:
    """What PaddleOCR does to a line of text."""
    return ResizeLine(size, max(widest, size[1])), Normalize((127.5,), (127.5,)), PadLine(size[1])
