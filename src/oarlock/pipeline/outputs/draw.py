"""Results as images."""

from __future__ import annotations

import colorsys
import io
from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from oarlock.core.types import Array
from oarlock.pipeline.inputs.images import encode_png
from oarlock.pipeline.options import PipelineOptions
from oarlock.pipeline.outputs.fonts import FontChoice
from oarlock.pipeline.outputs.transcript import transcript
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.postprocessing.geometry import box_corners

_GOLDEN_RATIO = 0.618034  # as a step in hue, it keeps neighboring classes far apart
_COLORS = [
    tuple(round(255 * level) for level in colorsys.hsv_to_rgb(i * _GOLDEN_RATIO % 1, 0.9, 0.85))
    for i in range(255)
]
_MASK_PALETTE = np.array([(0, 0, 0), *_COLORS], np.uint8)
_NARROWEST, _WIDEST = 320, 1600  # for an image with something shown below it
_FAINT = (235, 190, 190)
_PREVIEW_SIZE, _PREVIEW_QUALITY = (1600, 1600), 85
_WORD_COLOR, _BLOCK_COLOR = _COLORS[1], (20, 130, 60)
# Between COCO's 17 points: the face, the arms, the trunk and the legs.
_LIMBS = (
    *((0, 1), (0, 2), (1, 3), (2, 4)),
    *((5, 7), (7, 9), (6, 8), (8, 10)),
    *((5, 6), (5, 11), (6, 12), (11, 12)),
    *((11, 13), (13, 15), (12, 14), (14, 16)),
)


def mask_image(mask: Array) -> Image.Image:
    """Each pixel holds its class. A palette makes the classes visible, up to 256 of them.

    An alpha matte becomes levels of gray.
    """
    if mask.dtype.kind == "f":
        return Image.fromarray(np.rint(mask * 255).astype(np.uint8))
    if mask.max() > 255:
        return Image.fromarray(mask.astype(np.uint16))
    image = Image.fromarray(mask.astype(np.uint8))
    image.putpalette(_MASK_PALETTE.tobytes())
    return image


def encode_preview(image: Image.Image) -> bytes:
    """At a screen's size, and as JPEG unless it is transparent."""
    image.thumbnail(_PREVIEW_SIZE, reducing_gap=1)
    if image.has_transparency_data:
        return encode_png(image)
    image.save(file := io.BytesIO(), "JPEG", quality=_PREVIEW_QUALITY, subsampling=0)
    return file.getvalue()


def paint(rgb: Array, decoded: Decoded, options: PipelineOptions) -> Image.Image:
    image = Image.fromarray(rgb)
    if "picture" in decoded:
        return _side_by_side(image, Image.fromarray(decoded["picture"]))
    if "latex" in decoded or "vector" in decoded:
        image.thumbnail((_WIDEST, _WIDEST))
        width = max(image.width, _NARROWEST)
        if "latex" in decoded:
            return _above(image, _written(decoded["latex"], width))
        return _above(image, _bars(decoded["vector"], width))
    if "foreground" in decoded:
        image.putalpha(mask_image(decoded["mask"]))
        return image
    if "mask" in decoded:
        tint = Image.fromarray(_MASK_PALETTE[decoded["mask"].astype(np.uint8)])
        image = Image.blend(image, tint, 0.5)
    pen = ImageDraw.Draw(image)
    stroke = max(1, round(max(image.size) / 500))
    _paint_places(pen, decoded, stroke, options.font)
    for owner in (decoded, *decoded.get("objects", ())):
        _paint_keypoints(pen, owner.get("keypoints", ()), stroke)
    if options.draw_text:
        lines = decoded.get("lines", ())
        beside = transcript(image.size, lines, options.font)
        pen = ImageDraw.Draw(beside)
        for line in lines:
            _outline(pen, line, _FAINT, max(1, stroke // 2))
        return _side_by_side(image, beside)
    return image


def _color(index: int) -> tuple[int, ...]:
    return _COLORS[index % len(_COLORS)]


def _paint_places(
    pen: ImageDraw.ImageDraw, decoded: Decoded, stroke: int, font: str | None
) -> None:
    lines, blocks = decoded.get("lines", ()), decoded.get("blocks", ())
    for word in (word for line in lines for word in line.get("words", ())):
        _outline(pen, word, _WORD_COLOR, max(1, stroke // 2))
    tables = [decoded] if "cells" in decoded else blocks
    cells = [{**cell, "id": i} for table in tables for i, cell in enumerate(table.get("cells", ()))]
    cells = [cell for cell in cells if "corners" in cell]  # A generated table's have no places.
    objects = [*decoded.get("objects", ()), *lines, *cells]
    fonts = FontChoice("0" + "".join(found.get("label", "") for found in objects), font)
    size = max(10, 6 * stroke)
    for found in reversed(objects):
        color = _color(found.get("id", 0))
        corner = _outline(pen, found, color, stroke)
        if "label" in found:
            name = found["label"] if fonts.covers(found["label"]) else found["id"]
            order = f"{found['order']}. " if found.get("order") else ""
            _caption(pen, corner, fonts.runs(f"{order}{name} {found['score']:.2f}", size), color)
    for number, block in enumerate(blocks, 1):
        left, top = _outline(pen, block, _BLOCK_COLOR, stroke)
        name = "" if block["type"] == "paragraph" else f" {block['type']}"
        runs = list(fonts.runs(f"{number}{name}", size))
        # In the margin if there is room, where it hides no text.
        width = sum(font.getlength(text) for text, font in runs)
        corner = (left - width, top) if left >= width else (left, max(top - 1.2 * size, 0))
        _caption(pen, corner, runs, _BLOCK_COLOR)


def _outline(
    pen: ImageDraw.ImageDraw, found: Decoded, color: tuple[int, ...], stroke: int
) -> tuple[float, float]:
    """Gives its first corner."""
    points = found.get("outline") or found.get("corners") or box_corners(found["box"]).tolist()
    corners = [(x, y) for x, y in points]
    pen.line([*corners, corners[0]], color, stroke, joint="curve")
    return corners[0]


def _caption(
    pen: ImageDraw.ImageDraw,
    corner: tuple[float, float],
    runs: Iterable[tuple[str, ImageFont.FreeTypeFont]],
    color: tuple[int, ...],
) -> None:
    left, top = corner
    for text, font in runs:
        right = left + font.getlength(text)
        pen.rectangle((left, top, right, top + 1.2 * font.size), color)
        pen.text((left, top + 0.95 * font.size), text, "white", font, anchor="ls")
        left = right


def _paint_keypoints(pen: ImageDraw.ImageDraw, keypoints: Sequence[Decoded], stroke: int) -> None:
    points = {found["id"]: tuple(found["point"]) for found in keypoints}
    if len(points) == 17 and max(points) == 16:
        for start, end in _LIMBS:
            pen.line([points[start], points[end]], _color(end), stroke)
    radius = 2 * stroke
    for index, (x, y) in points.items():
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), _color(index))


def _written(text: str, width: int) -> Image.Image:
    """As many lines of the text as it takes."""
    size = max(14, width // 50)
    font = ImageFont.load_default(size)
    lines = [""]
    for character in " ".join(text.split()).encode("ascii", "backslashreplace").decode():
        if font.getlength(lines[-1] + character) > width - size:
            lines.append("")
        lines[-1] += character
    strip = Image.new("RGB", (width, (len(lines) * 3 + 2) * size // 2), "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(strip).text((size / 2, (row * 3 + 1) * size / 2), line, _color(0), font)
    return strip


def _bars(values: Sequence[float], width: int) -> Image.Image:
    strip = Image.new("RGB", (width, width // 4), "white")
    pen, middle, step = ImageDraw.Draw(strip), strip.height / 2, width / len(values)
    unit = middle / (max(map(abs, values)) or 1)
    for i, value in enumerate(values):
        top, bottom = sorted((middle, middle - value * unit))
        pen.rectangle((i * step, top, (i + 0.8) * step, bottom), _color(value > 0))
    return strip


def _above(top: Image.Image, bottom: Image.Image) -> Image.Image:
    both = Image.new("RGB", (max(top.width, bottom.width), top.height + bottom.height), "white")
    both.paste(top)
    both.paste(bottom, (0, top.height))
    return both


def _side_by_side(left: Image.Image, right: Image.Image) -> Image.Image:
    turn = Image.Transpose.TRANSPOSE
    return _above(left.transpose(turn), right.transpose(turn)).transpose(turn)
