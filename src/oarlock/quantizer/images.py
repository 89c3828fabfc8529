"""Tells which of a sample's inputs are images, by their shapes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oarlock.core.types import Array

_SHORTEST_SIDE = 8


def image_views(arrays: Sequence[Array]) -> list[Array | None]:
    """For each input, an NCHW view if it is a batch of images in NCHW or NHWC."""
    # Beside other inputs, one channel is more often a mask than a gray image.
    channels = (1, 3, 4) if len(arrays) == 1 else (3, 4)
    return [_view(x, channels) for x in arrays]


def _view(x: Array, channels: tuple[int, ...]) -> Array | None:
    if x.ndim != 4 or not x.size or not (x.dtype.kind == "f" or x.dtype == np.uint8):
        return None
    for view in (x, np.moveaxis(x, 3, 1)):
        if view.shape[1] in channels and min(view.shape[2:]) >= _SHORTEST_SIDE:
            return view if np.isfinite(view).all() else None
    return None
