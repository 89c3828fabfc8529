"""An image's pixels, of whatever depth and transparency, as 8-bit RGB."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageFilter
from PIL.TiffImagePlugin import BITSPERSAMPLE, PHOTOMETRIC_INTERPRETATION, SAMPLEFORMAT

from oarlock.core.types import Array
from oarlock.errors import InputError

_WHITE_IS_ZERO, _UNSIGNED = 0, (1,)  # values of TIFF's tags
_BACKGROUNDS = (255, 0, 128)  # the first is the usual one
_LEAST_CONTRAST = 64
_STRIP = 256  # rows at a time, since Pillow copies twice on the way to an array


def to_eight_bits(image: Image.Image, for_ocr: bool) -> Image.Image:
    """Pillow would clip deeper levels at 255, and ignores what a TIFF file says of them."""
    if not image.mode.startswith(("I", "F")):
        return image
    levels, tags = np.asarray(image), getattr(image, "tag_v2", {})
    bits = tags.get(BITSPERSAMPLE, (16,))[0]
    if bits == 32 and levels.dtype.kind == "i" and tags.get(SAMPLEFORMAT, _UNSIGNED) == _UNSIGNED:
        levels = levels.view(np.uint32)
    if levels.dtype.kind == "f" or levels.min() < 0:
        raise InputError("its pixels are fractions or below zero; give them as a .npy array")
    # Programs put levels of 8 or 12 bits in a wider type as they are.
    used = max(int(levels.max()).bit_length(), 8)
    if bits == 32 or used > bits:
        bits = next(depth for depth in (8, 12, 16, 24, 31, 32) if depth >= used)
    elif for_ocr:
        bits = used
    levels = (levels >> (bits - 8)).astype(np.uint8)
    is_inverted = tags.get(PHOTOMETRIC_INTERPRETATION) == _WHITE_IS_ZERO
    return Image.fromarray(255 - levels if is_inverted else levels)


def to_rgb(image: Image.Image, for_ocr: bool) -> Array:
    """Anything transparent is laid on white or, for OCR, on a gray level that its text shows on."""
    if image.has_transparency_data:
        image = image.convert("RGBA")
        level = _background_for(image) if for_ocr else _BACKGROUNDS[0]
        image = Image.alpha_composite(Image.new("RGBA", image.size, (level,) * 3), image)
    rgb = np.empty((image.height, image.width, 3), np.uint8)
    for top in range(0, image.height, _STRIP):
        strip = image.crop((0, top, image.width, min(top + _STRIP, image.height)))
        rgb[top : top + _STRIP] = np.asarray(strip if strip.mode == "RGB" else strip.convert("RGB"))
    return rgb


def _background_for(rgba: Image.Image) -> int:
    """The level that hides the fewest of the pixels which border on transparency."""
    alpha = rgba.getchannel("A")
    if alpha.getextrema()[0] == 255:
        return _BACKGROUNDS[0]
    is_rim = (np.asarray(alpha) > 32) & (np.asarray(alpha.filter(ImageFilter.BoxBlur(1))) < 250)
    rim = np.asarray(rgba.convert("L"))[is_rim].astype(np.int16)
    hidden = [int((abs(rim - level) < _LEAST_CONTRAST).sum()) for level in _BACKGROUNDS]
    return _BACKGROUNDS[int(np.argmin(np.maximum(hidden, len(rim) // 100)))]
