"""A sheet of A4 to typeset on. Places are in points, and text is set in its reading order."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from ..environments import Failure

WIDTH, HEIGHT = 595, 842
SERIF, SANS = "LiberationSerif-Regular.ttf", "LiberationSans-Regular.ttf"
SONG, HEI = "NotoSerifCJK-Regular.ttc", "NotoSansCJK-Regular.ttc"
_SIMPLIFIED_CHINESE = 2  # its place in Noto's collections
_PARAGRAPH_LINES = 9

Box = tuple[float, float, float, float]  # left, top, right, bottom


@cache
def _font(name: str, pixels: int) -> ImageFont.FreeTypeFont:
    try:
        index = _SIMPLIFIED_CHINESE if name in (SONG, HEI) else 0
        return ImageFont.truetype(name, pixels, index=index)
    except OSError:
        raise Failure(
            f"typesetting needs {name}: Debian's fonts-liberation, fonts-noto-cjk"
        ) from None


class Sheet:
    def __init__(self, font: str, dpi: int = 200, skew: float = 0) -> None:
        self._font, self._scale, self._skew = font, dpi / 72, skew
        self._image = Image.new("L", (round(WIDTH * self._scale), round(HEIGHT * self._scale)), 245)
        self._pen = ImageDraw.Draw(self._image)
        self._lines: list[str] = []
        self.word_boxes: list[Box] = []  # of its prose, in pixels, before any skew

    @property
    def text(self) -> str:
        return "\n".join(self._lines)

    def line(self, text: str, x: float, y: float, size: float, anchor: str = "la") -> None:
        self._draw(text, x, y, size, anchor)
        self._lines.append(text)

    def prose(
        self,
        words: Iterator[str],
        box: Box,
        size: float,
        leading: float = 1.25,
        justified: bool = True,
        around: Box | None = None,
    ) -> None:
        """Fills `box` with paragraphs, which keep clear of the box `around`."""
        space = "" if self._font in (SONG, HEI) else " "
        word = next(words)
        for row, y in enumerate(np.arange(box[1], box[3] - size, size * leading)):
            left, right = box[0] + 1.5 * size * (row % _PARAGRAPH_LINES == 0), box[2]
            if around and around[1] - size < y < around[3]:
                is_left_of_it = left < around[0]
                left, right = (left, around[0]) if is_left_of_it else (around[2], right)
            ends_paragraph = row % _PARAGRAPH_LINES == _PARAGRAPH_LINES - 1
            room = (right - left) * (0.25 + row * 0.37 % 0.6 if ends_paragraph else 1)
            taken = [word]
            while self._width(space.join([*taken, word := next(words)]), size) <= room:
                taken.append(word)
            widths = [self._width(each, size) for each in taken]
            gap = self._width(space, size)
            if justified and not ends_paragraph and len(taken) > 1:
                gap = min((room - sum(widths)) / (len(taken) - 1), 1.2 * size)
            for each, width in zip(taken, widths):
                self._draw(each, left, y, size)
                self._note_box(each, left, y, size)
                left += width + gap
            self._lines.append(space.join(taken))

    def vertical(self, characters: Iterator[str], box: Box, size: float) -> None:
        for x in np.arange(box[2] - size, box[0], -1.7 * size):
            tops = np.arange(box[1], box[3] - size, 1.05 * size)
            column = [next(characters) for _ in tops]
            for character, y in zip(column, tops):
                self._draw(character, x, y, size)
            self._lines.append("".join(column))

    def table(
        self, rows: Sequence[Sequence[str]], xs: Sequence[float], y: float, size: float
    ) -> None:
        """The last column ends at its place, as amounts do, and the others start at theirs."""
        for number, row in enumerate(rows):
            for column, (cell, x) in enumerate(zip(row, xs)):
                self.line(
                    cell, x, y + 1.6 * size * number, size, "ra" if column == len(xs) - 1 else "la"
                )

    def save_scan(self, path: Path) -> None:
        """Skewed, a little blurred, and noisy."""
        scan = self._image.rotate(self._skew, Image.Resampling.BICUBIC, fillcolor=245)
        levels = np.asarray(scan.filter(ImageFilter.GaussianBlur(0.2 * self._scale)))
        noise = np.random.default_rng(0).normal(0, 4, levels.shape)
        Image.fromarray((levels + noise).clip(0, 255).astype(np.uint8)).save(path, quality=85)

    def _draw(self, text: str, x: float, y: float, size: float, anchor: str = "la") -> None:
        font = _font(self._font, round(size * self._scale))
        self._pen.text((x * self._scale, y * self._scale), text, 25, font, anchor)

    def _note_box(self, word: str, x: float, y: float, size: float) -> None:
        """As wide as its ink, and as high as its type. Punctuation alone is left out."""
        font = _font(self._font, round(size * self._scale))
        if any(map(str.isalnum, word)):
            mask, (start, _) = font.getmask2(word, "L")
            left, _, right, _ = mask.getbbox()
            x, y = x * self._scale + start, y * self._scale
            ascent, descent = font.getmetrics()
            top, bottom = y, y + ascent + descent
            if self._font in (SONG, HEI):  # Their metrics hold the leading, so take the em square.
                top, bottom = y + ascent - 0.88 * font.size, y + ascent + 0.12 * font.size
            self.word_boxes.append((x + left, top, x + right, bottom))

    def _width(self, text: str, size: float) -> float:
        return _font(self._font, round(size * self._scale)).getlength(text) / self._scale
