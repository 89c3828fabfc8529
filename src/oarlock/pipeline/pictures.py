"""Picture files to pixels and back."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, UnidentifiedImageError

from oarlock.core.types import Array
from oarlock.errors import InputError, LimitError

# Pillow knows more, but some of the others run outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000")
_PILLOW_ERRORS = (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error)
MOST_PIXELS = 178_956_970  # as Pillow has it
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


def decode_picture(data: bytes, most_pixels: int = MOST_PIXELS) -> Array:
    with reading_pictures(data), _open(data) as picture:
        if picture.format == "TIFF" and (pages := getattr(picture, "n_frames", 1)) > 1:
            raise InputError(f"it holds {pages} pages; save each as a file of its own")
        return pixels_of(picture, most_pixels)


def pixels_of(picture: Image.Image, most_pixels: int) -> Array:
    """Upright 8-bit RGB, with anything transparent laid on white."""
    check_pixels(*picture.size, most_pixels, "the picture")
    return np.asarray(_to_rgb(_upright(picture)))


def pixels_in_memory(given: object) -> Array:
    """Of a PIL image, or of an array of grey, RGB or RGBA levels."""
    if isinstance(given, Image.Image):
        with reading_pictures(b""):
            return pixels_of(given, MOST_PIXELS)
    if not isinstance(given, np.ndarray):
        raise InputError(
            f"expected a path, bytes, a PIL image or an RGB array, got {type(given).__name__}"
        )
    if given.dtype != np.uint8 or given.ndim < 2 or given.shape[2:] not in [(), (1,), (3,), (4,)]:
        raise InputError(
            f"expected an RGB array, uint8[height, width, 3], got {given.dtype}{list(given.shape)}"
        )
    check_pixels(given.shape[1], given.shape[0], MOST_PIXELS, "the picture")
    if given.shape[2:] == (3,):
        return np.ascontiguousarray(given)
    return pixels_in_memory(Image.fromarray(given[..., 0] if given.shape[2:] == (1,) else given))


def check_pixels(width: int, height: int, most: int, subject: str) -> None:
    if not width or not height:
        raise InputError(f"{subject} has no pixels")
    if width * height > most:
        raise LimitError(
            f"{subject} is too large: {width:,} by {height:,} pixels is past the limit of {most:,}"
        )


@contextmanager
def reading_pictures(head: bytes) -> Iterator[None]:
    """Puts Pillow's errors in Oarlock's terms, for a file that starts with `head`."""
    try:
        yield
    except UnidentifiedImageError:
        raise InputError(
            f"expected a picture ({', '.join(_FORMATS)}), got a file that starts with {head[:8]!r}"
        ) from None
    except Image.DecompressionBombError as error:
        raise LimitError(f"cannot read the picture: {error}") from None
    except _PILLOW_ERRORS as error:
        raise InputError(f"cannot read the picture: {error}") from None


class _JpegOfAnyResolution(JpegImagePlugin.JpegImageFile):
    """Pillow rejects a JPEG whose EXIF resolution is one character, unless it has one already."""

    def _open(self) -> None:
        self.info["dpi"] = 72, 72
        super()._open()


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
    except _PILLOW_ERRORS:  # viewers show the pixels of such a file as they are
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
