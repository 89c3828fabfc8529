"""Picture files to pixels and back."""

from __future__ import annotations

import io
import struct

import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, UnidentifiedImageError

from oarlock.core.types import Array
from oarlock.errors import InputError

# Pillow knows more, but some of the others run outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000")
_PILLOW_ERRORS = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)
# What makes a picture upright, for each value of EXIF's Orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode_picture(data: bytes) -> Array:
    """Upright 8-bit RGB, with anything transparent laid on white."""
    try:
        with _open(data) as picture:
            if picture.format == "TIFF" and (pages := getattr(picture, "n_frames", 1)) > 1:
                raise InputError(f"it holds {pages} pages; save each as a file of its own")
            return np.asarray(_to_rgb(_upright(picture)))
    except UnidentifiedImageError:
        raise InputError(
            f"expected a picture ({', '.join(_FORMATS)}), got a file that starts with {data[:8]!r}"
        ) from None
    except _PILLOW_ERRORS as error:
        raise InputError(f"cannot read the picture: {error}") from None


class _JpegOfAnyResolution(JpegImagePlugin.JpegImageFile):
    """Pillow rejects a JPEG whose EXIF resolution is one character, unless it has one already."""

    def _open(self) -> None:
        self.info["dpi"] = 72, 72
        super()._open()
        if Image.MAX_IMAGE_PIXELS and self.width * self.height > 2 * Image.MAX_IMAGE_PIXELS:
            raise Image.DecompressionBombError(f"{self.width} by {self.height} is too large")


def _open(data: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(data), formats=_FORMATS)
    except UnidentifiedImageError:
        if not data.startswith(b"\xff\xd8\xff"):
            raise
        return _JpegOfAnyResolution(io.BytesIO(data))


def _upright(picture: Image.Image) -> Image.Image:
    """Pillow's `exif_transpose` also writes the tags back, and fails on any of an odd type."""
    picture.load()  # which turns a TIFF file, and drops its tag
    try:
        turn = _TURNS.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
    except (*_PILLOW_ERRORS, struct.error):  # viewers show the pixels of such a file as they are
        turn = None
    return picture if turn is None else picture.transpose(turn)


def _to_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):
        # Pillow would clip 16-bit levels at 255 instead of scaling them.
        levels = np.asarray(picture)
        if levels.dtype.kind == "f" or levels.min() < 0 or levels.max() > 0xFFFF:
            raise InputError("its pixels are not 8 or 16 bits; give them as a .npy array")
        picture = Image.fromarray((levels >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def encode_png(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()
