"""Image files to pixels and back."""

from __future__ import annotations

import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, UnidentifiedImageError

from oarlock.core.types import Array
from oarlock.errors import InputError, LimitError, UnsupportedError
from oarlock.formats.sniff import quoted_start
from oarlock.pipeline.extras import require
from oarlock.pipeline.inputs.levels import to_eight_bits, to_rgb
from oarlock.pipeline.inputs.page import Page

# Pillow knows more, but some of the others run outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# A fine fax, of 204 by 196 dpi, is near enough to square. Past the second, a tag is nonsense.
_LEAST_STRETCH, _MOST_STRETCH = 1.2, 4.5
_PILLOW_ERRORS = (OSError, RuntimeError, ValueError, SyntaxError, EOFError, TypeError, struct.error)
_LEAST_DPI, _MOST_DPI = 10, 100_000  # Beyond these, a file states only a shape, or nonsense.
MOST_PIXELS = 178_956_970  # as Pillow has it
# What makes an image upright, for each value of EXIF's Orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Decoding:
    """How files become pixels."""

    most_pixels: int = MOST_PIXELS
    dpi: float | None = None  # for every page of a PDF
    pages: tuple[range, ...] | None = None  # of a document, counted from 1
    for_ocr: bool = False  # whether legible text matters more than the levels that the file states
    text_layer: bool = False  # whether a PDF's own text is taken in place of its pixels
    words: bool = False  # whether lines of that text come with their words


_AS_STATED = Decoding()


def decode_image(data: bytes, decoding: Decoding = _AS_STATED) -> Array:
    return decode_page(data, decoding).rgb


def decode_page(data: bytes, decoding: Decoding) -> Page:
    with reading_images(data), open_image(io.BytesIO(data)) as image:
        if image.format == "TIFF" and (pages := getattr(image, "n_frames", 1)) > 1:
            raise InputError(f"it holds {pages} pages; save each as a file of its own")
        return page_of(image, decoding)


def page_of(image: Image.Image, decoding: Decoding) -> Page:
    stated, area = image.info.get("dpi"), image.width * image.height
    rgb = pixels_of(image, decoding)
    dpi = None
    if stated and min(stated) >= _LEAST_DPI and max(stated) < _MOST_DPI:
        # PNG stores pixels a meter, so 300 comes back as 299.9994.
        across, down = (round(float(each), 1) for each in stated)
        if rgb.size // 3 > area or rgb.shape[1] != image.width:  # stretched, or turned
            across = down = max(across, down)
        dpi = across, down
    return Page(rgb, stated_dpi=dpi, color_profile=image.info.get("icc_profile"))


def pixels_of(image: Image.Image, decoding: Decoding) -> Array:
    """Upright 8-bit RGB, with square pixels."""
    check_pixels(*image.size, decoding.most_pixels, "the image")
    stretch = _stretch(image) if image.format == "TIFF" or decoding.for_ocr else 1
    image.load()  # which turns a TIFF file, and drops its tag
    turn = _TURNS.get(orientation_of(image))
    image = to_eight_bits(image, decoding.for_ocr)
    if stretch != 1:
        size = round(image.width / min(stretch, 1)), round(image.height * max(stretch, 1))
        check_pixels(*size, decoding.most_pixels, "with square pixels, the image")
        mode = {"1": "L", "P": "RGBA"}.get(image.mode, image.mode)
        image = image.convert(mode).resize(size, Image.Resampling.BILINEAR)
    return to_rgb(image if turn is None else image.transpose(turn), decoding.for_ocr)


def _stretch(image: Image.Image) -> float:
    """A pixel's height over its width once the image is loaded, as in a fax of 204 by 98 dpi."""
    across, down = image.info.get("dpi") or image.info.get("resolution") or (1, 1)
    if not (across > 1 and down > 1):
        return 1
    is_transposed = getattr(image, "tag_v2", {}).get(ExifTags.Base.Orientation, 1) in range(5, 9)
    stretch = float(down) / float(across) if is_transposed else float(across) / float(down)
    return stretch if _LEAST_STRETCH < max(stretch, 1 / stretch) < _MOST_STRETCH else 1


def pixels_in_memory(given: object, decoding: Decoding) -> Array:
    """Of a PIL image, or of an array of gray, RGB or RGBA levels."""
    if isinstance(given, Image.Image):
        with reading_images(b""):
            return pixels_of(given, decoding)
    if not isinstance(given, np.ndarray):
        raise InputError(
            f"expected a path, bytes, a PIL image or an RGB array, got {type(given).__name__}"
        )
    if given.dtype != np.uint8 or given.ndim < 2 or given.shape[2:] not in [(), (1,), (3,), (4,)]:
        raise InputError(
            f"expected an RGB array, uint8[height, width, 3], got {given.dtype}{list(given.shape)}"
        )
    check_pixels(given.shape[1], given.shape[0], decoding.most_pixels, "the image")
    if given.shape[2:] == (3,):
        return np.ascontiguousarray(given)
    return pixels_in_memory(
        Image.fromarray(given[..., 0] if given.shape[2:] == (1,) else given), decoding
    )


def check_pixels(width: int, height: int, most: int, subject: str) -> None:
    if not width or not height:
        raise InputError(f"{subject} has no pixels")
    if width * height > most:
        raise LimitError(
            f"{subject} is too large: {width:,} by {height:,} pixels is past the limit of {most:,}"
        )


@contextmanager
def reading_images(head: bytes) -> Iterator[None]:
    """Puts Pillow's errors in Oarlock's terms, for a file that starts with `head`."""
    try:
        yield
    except UnidentifiedImageError:
        if head.startswith(TIFF_MARKS):
            raise InputError(
                "the TIFF image is damaged, or its kind of pixel is not supported"
            ) from None
        raise InputError(
            f"expected an image ({', '.join(_FORMATS)}, HEIC), "
            f"got a file that starts with {quoted_start(head)}"
        ) from None
    except Image.DecompressionBombError as error:
        raise LimitError(f"cannot read the image: {error}") from None
    except _PILLOW_ERRORS as error:
        cause = re.sub(r"\bb(?=['\"])", "", str(error))  # it quotes bytes as Python does
        raise InputError(f"cannot read the image: {cause}") from None


class _JpegOfAnyResolution(JpegImagePlugin.JpegImageFile):
    """Pillow rejects a JPEG whose EXIF resolution is one character, unless it has one already."""

    def _open(self) -> None:
        self.info["dpi"] = 72, 72
        super()._open()


def open_image(stream: BinaryIO) -> Image.Image:
    """Reads no more than its header."""
    head = stream.read(12)
    stream.seek(0)
    if head[4:8] == b"ftyp" and head[8:12] in _HEIC_BRANDS:
        require("pillow_heif", "reading a HEIC file").register_heif_opener()
        return Image.open(stream, formats=("AVIF", "HEIF"))
    try:
        return Image.open(stream, formats=_FORMATS)
    except UnidentifiedImageError:
        if not head.startswith(b"\xff\xd8\xff"):
            raise
        stream.seek(0)
        return _JpegOfAnyResolution(stream)


def orientation_of(image: Image.Image) -> int:
    """Pillow's `exif_transpose` also writes the tags back, and fails on any of an odd type."""
    try:
        stated = image.getexif().get(ExifTags.Base.Orientation, 1)
        return int(stated) if stated in _TURNS else 1
    except _PILLOW_ERRORS:  # viewers show the pixels of such a file as they are
        return 1


def is_image(stream: BinaryIO) -> bool:
    """Whether it has the header of one, even of one that cannot be read here."""
    try:
        open_image(stream)
    except (Image.DecompressionBombError, UnsupportedError):
        return True
    except _PILLOW_ERRORS:
        return False
    return True


def encode_png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()
