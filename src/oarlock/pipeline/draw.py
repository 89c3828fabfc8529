"""Results as pictures."""

from __future__ import annotations

import colorsys

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from oarlock.core.types import Array
from oarlock.pipeline.decode import Decoded

_GOLDEN_RATIO = 0.618034  # as a step in hue, it keeps neighbouring classes far apart
_COLOURS = [
    tuple(round(255 * level) for level in colorsys.hsv_to_rgb(i * _GOLDEN_RATIO % 1, 0.9, 0.85))
    for i in range(255)
]
_MASK_PALETTE = np.array([(0, 0, 0), *_COLOURS], np.uint8)


def mask_picture(mask: Array) -> Image.Image:
    """Each pixel holds its class. A palette makes the classes visible, up to 256 of them."""
    if mask.max() > 255:
        return Image.fromarray(mask.astype(np.uint16))
    picture = Image.fromarray(mask.astype(np.uint8))
    picture.putpalette(_MASK_PALETTE.tobytes())
    return picture


def paint(rgb: Array, decoded: Decoded) -> Image.Image:
    picture = Image.fromarray(rgb)
    if "mask" in decoded:
        tint = Image.fromarray(_MASK_PALETTE[decoded["mask"] % 256])
        picture = Image.blend(picture, tint, 0.5)
    pen = ImageDraw.Draw(picture)
    stroke = max(1, round(max(picture.size) / 500))
    font = ImageFont.load_default(max(10, 6 * stroke))
    for found in reversed([*decoded.get("objects", ()), *decoded.get("lines", ())]):
        colour = _COLOURS[found.get("id", 0) % len(_COLOURS)]
        corners = [(x, y) for x, y in found.get("corners", ())]
        if not corners:
            left, top, right, bottom = found["box"]
            corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
        pen.line([*corners, corners[0]], colour, stroke, joint="curve")
        if "label" in found:
            # The built-in font has Latin letters only.
            name = found["label"] if found["label"].isascii() else found["id"]
            caption = f"{name} {found['score']:.2f}"
            pen.rectangle(pen.textbbox(corners[0], caption, font), colour)
            pen.text(corners[0], caption, "white", font)
    return picture
