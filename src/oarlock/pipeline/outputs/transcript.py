"""Recognized text as an image, with each line where it is on the page."""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from oarlock.pipeline.direction import runs_right_to_left
from oarlock.pipeline.outputs.fonts import FontChoice
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.postprocessing.text_boxes import TALL
from oarlock.pipeline.text import is_unspaced

_INK = (25, 25, 30)
_FILL = 0.8  # a font's size, as a share of its line's height
_MEASURING_SIZE = 64


def transcript(size: tuple[int, int], lines: Sequence[Decoded], font: str | None) -> Image.Image:
    page = Image.new("RGB", size, "white")
    fonts = FontChoice("".join(line["text"] for line in lines), font)
    for line in lines:
        text = " ".join(line["text"].split())
        first, second, third, fourth = (complex(*corner) for corner in line["corners"])
        along, down = second - first, fourth - first
        if not text or min(abs(along), abs(down)) < 1:
            continue
        if len(text) == 1 or abs(down) < TALL * abs(along):
            mask = _row(text, abs(along), abs(down), fonts)
        elif 2 * sum(map(is_unspaced, text)) > len(text):
            mask = _column(text, abs(along), abs(down), fonts)
        else:
            mask, along = _row(text, abs(down), abs(along), fonts), down
        mask = mask.rotate(-math.degrees(cmath.phase(along)), Image.Resampling.BICUBIC, expand=True)
        corner = (first + third - complex(*mask.size)) / 2
        page.paste(_INK, (round(corner.real), round(corner.imag)), mask)
    return page


def _row(text: str, width: float, height: float, fonts: FontChoice) -> Image.Image:
    """In the largest size that fits."""
    length = sum(font.getlength(run) for run, font in fonts.runs(text, _MEASURING_SIZE))
    size = max(int(min(_FILL * height, _MEASURING_SIZE * width / (length or 1))), 1)
    runs = [(_as_pillow_takes(run, font), font) for run, font in fonts.runs(text, size)]
    lengths = [font.getlength(run) for run, font in runs]
    mask = Image.new("L", (math.ceil(max(width, sum(lengths))), math.ceil(height + size / 2)))
    pen, left = ImageDraw.Draw(mask), (mask.width - sum(lengths)) / 2
    for (run, font), length in list(zip(runs, lengths))[:: -1 if runs_right_to_left([text]) else 1]:
        pen.text((left, (mask.height + 0.6 * size) / 2), run, 255, font, anchor="ls")
        left += length
    return mask


def _column(text: str, width: float, height: float, fonts: FontChoice) -> Image.Image:
    """Vertical Chinese or Japanese, whose characters stay upright."""
    step = height / len(text)
    size = max(int(min(_FILL * width, step)), 1)
    mask = Image.new("L", (math.ceil(width), math.ceil(height)))
    for index, character in enumerate(text):
        ((_, font),) = fonts.runs(character, size)
        ImageDraw.Draw(mask).text((width / 2, (index + 0.5) * step), character, 255, font, "mm")
    return mask


def _as_pillow_takes(text: str, font: ImageFont.FreeTypeFont) -> str:
    """Without libraqm, Pillow draws characters from left to right, whatever their script."""
    if font.layout_engine == ImageFont.Layout.RAQM or text.isascii():
        return text
    from bidi import get_display

    return str(get_display(text))
