"""Fonts for drawing text in any script: the user's, then Pillow's, then those installed."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

from PIL import ImageFont

from oarlock.errors import InputError

_BUILT_IN = ""  # Pillow's own, which has little more than ASCII
_FOLDERS = (
    *("/usr/share/fonts", "/usr/local/share/fonts", "~/.local/share/fonts", "~/.fonts"),
    *("/System/Library/Fonts", "/Library/Fonts", "~/Library/Fonts"),
    *("$WINDIR/Fonts", "$LOCALAPPDATA/Microsoft/Windows/Fonts"),
)
_STYLED = re.compile("bold|italic|oblique|mono|condensed|narrow|light|thin|black|math")
_NO_GLYPH = "\U0010ffff"
_PROBE_SIZE = 24


class FontChoice:
    """The fonts for one image. As much of its text as possible is set in a single font."""

    def __init__(self, text: str, preferred: str | None = None) -> None:
        characters = set(text)
        found = sorted({_fallback(character) for character in characters})
        found.sort(key=lambda font: -sum(_has_glyph(font, each) for each in characters))
        self._fonts = [preferred, *found] if preferred else found

    def covers(self, text: str) -> bool:
        return all(any(_has_glyph(font, each) for font in self._fonts) for each in text)

    def runs(self, text: str, size: int) -> Iterator[tuple[str, ImageFont.FreeTypeFont]]:
        """Pieces of the text, each with its font. A character that none has shows as a box."""
        run, current = "", _BUILT_IN
        for character in text:
            # Spaces, digits and combining marks stay with the letters before them.
            candidates = [current, *self._fonts] if run and not character.isalpha() else self._fonts
            font = next((each for each in candidates if _has_glyph(each, character)), current)
            if run and font != current:
                yield run, _sized(current, size)
                run = ""
            run, current = run + character, font
        if run:
            yield run, _sized(current, size)


def check_font(font: str) -> None:
    if _probe(font) is None:
        raise InputError(
            "`font=` takes the path of a .ttf, .otf or .ttc file, or the file name of an "
            f"installed font; cannot load {font!r}"
        )


@lru_cache(256)
def _sized(font: str, size: int) -> ImageFont.FreeTypeFont:
    loaded = ImageFont.truetype(font, size) if font else ImageFont.load_default(size)
    assert isinstance(loaded, ImageFont.FreeTypeFont)
    return loaded


@lru_cache(1 << 16)
def _fallback(character: str) -> str:
    """The first font that has it. Private and unassigned code points are not searched for."""
    if _has_glyph(_BUILT_IN, character) or unicodedata.category(character).startswith("C"):
        return _BUILT_IN
    return next((font for font in _installed() if _has_glyph(font, character)), _BUILT_IN)


@cache
def _installed() -> list[str]:
    """Regular sans-serif fonts come first."""
    folders = (Path(os.path.expandvars(os.path.expanduser(each))) for each in _FOLDERS)
    files = {
        str(path): path.stem.lower()
        for folder in filter(Path.is_absolute, folders)
        for path in folder.rglob("*")
        # The LastResort font of macOS has a placeholder for every character.
        if path.suffix.lower() in (".ttf", ".otf", ".ttc") and path.stem != "LastResort"
    }
    return sorted(files, key=lambda f: (bool(_STYLED.search(files[f])), "sans" not in files[f], f))


@lru_cache(1 << 16)
def _has_glyph(font: str, character: str) -> bool:
    if (probe := _probe(font)) is None:
        return False
    return character == " " or _rendered(probe[0], character) != probe[1]


@cache
def _probe(font: str) -> tuple[ImageFont.FreeTypeFont, bytes] | None:
    """The font, and what it draws for a missing character. None if it cannot be loaded."""
    try:
        loaded = _sized(font, _PROBE_SIZE)
        if font:  # Shaping would put a dotted circle under a lone combining mark.
            loaded = loaded.font_variant(layout_engine=ImageFont.Layout.BASIC)
        return loaded, _rendered(loaded, _NO_GLYPH)
    except (OSError, ValueError):
        return None


def _rendered(font: ImageFont.FreeTypeFont, character: str) -> bytes:
    return bytes(font.getmask(character))
