"""Images as pages, at their own resolution and with their own pixels."""

from __future__ import annotations

import io
import math
import struct
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import pikepdf
from pikepdf import Dictionary, Name
from PIL import Image

from oarlock.core.types import Array
from oarlock.pipeline.inputs.documents import open_document
from oarlock.pipeline.inputs.images import (
    Decoding,
    decode_page,
    encode_png,
    open_image,
    orientation_of,
)
from oarlock.pipeline.inputs.page import Page
from oarlock.pipeline.inputs.pdf.library import POINTS_PER_INCH
from oarlock.pipeline.outputs.exports.document import OcrDocument
from oarlock.pipeline.outputs.exports.pdf.streams import compressed

_UNSTATED_DPI = 96  # a browser's
_SHORTEST, _LONGEST = 3, 14_400  # a page's side, in points, as viewers need it
_INSET = 2e-6  # Rounding could take the image past the page's edge, and then it is resampled.
_LETTER = 612.0, 792.0
# For each value of EXIF's Orientation, the matrix that shows the stored image upright in a square.
_PLACINGS = {
    1: "1 0 0 1 0 0",
    2: "-1 0 0 1 1 0",
    3: "-1 0 0 -1 1 1",
    4: "1 0 0 -1 0 1",
    5: "0 -1 -1 0 1 1",
    6: "0 -1 1 0 0 1",
    7: "0 1 1 0 0 0",
    8: "0 1 -1 0 1 0",
}

# A page's pixels, with its file if that is all that the file holds. None if it cannot be decoded.
ImagePage = tuple[Page, bytes | None] | None


def images_of(document: OcrDocument) -> Iterator[ImagePage]:
    decoding: Decoding = replace(document.decoding, pages=None)
    with document.open() as stream:
        if (tiff := open_document(stream, None, decoding)) is None:
            stream.seek(0)
            data = stream.read()
            yield decode_page(data, decoding), data
            return
        with closing(tiff):
            for number in range(1, tiff.count + 1):
                try:
                    yield tiff.page(number), None
                except Exception:  # Its record has reported that.
                    yield None


def add_image_page(
    file: pikepdf.Pdf, image: ImagePage
) -> tuple[pikepdf.Page, tuple[float, float], int]:
    """The page, its size in points, and the bytes that it holds."""
    if image is None:
        return file.add_blank_page(page_size=_LETTER), _LETTER, 0
    pixels, data = image
    width, height = _in_points(pixels)
    stream, placing = _as_stored(file, data) or (_lossless(file, pixels.rgb), _PLACINGS[1])
    stream.Type, stream.Subtype = Name.XObject, Name.Image
    _attach_profile(file, stream, pixels.color_profile)
    page = file.add_blank_page(page_size=(width, height))
    name = page.add_resource(stream, Name.XObject, Name.Scan)
    x, y = _INSET * width, _INSET * height
    frame = f"{width - 2 * x:.6f} 0 0 {height - 2 * y:.6f} {x:.6f} {y:.6f}"
    content = f"q {frame} cm {placing} cm {name} Do Q"
    page.obj.Contents = file.make_stream(content.encode())
    return page, (width, height), len(stream.read_raw_bytes())


def _in_points(page: Page) -> tuple[float, float]:
    across, down = page.stated_dpi or (_UNSTATED_DPI, _UNSTATED_DPI)
    sides = np.array(page.size) * POINTS_PER_INCH / (across, down)
    sides *= min(max(_SHORTEST / sides.min(), 1), _LONGEST / sides.max())
    # Rounded down, or a reader that draws it at its own resolution would add a row of pixels.
    width, height = (max(math.floor(side * 1e4) / 1e4, _SHORTEST) for side in sides.tolist())
    return width, min(height, _LONGEST)


def _as_stored(file: pikepdf.Pdf, data: bytes | None) -> tuple[pikepdf.Stream, str] | None:
    """A JPEG file goes in as it is."""
    if data is None or not data.startswith(b"\xff\xd8\xff"):
        return None
    with open_image(io.BytesIO(data)) as image:
        if image.mode not in ("L", "RGB"):
            return None
        stream = file.make_stream(data, Filter=Name.DCTDecode, **_entries(image))
        return stream, _PLACINGS[orientation_of(image)]


def _lossless(file: pikepdf.Pdf, rgb: Array) -> pikepdf.Stream:
    """With as few channels and bits as hold every pixel. PDF can read a PNG file's rows."""
    image = Image.fromarray(rgb)
    if (rgb[..., 1:] == rgb[..., :1]).all():
        image = image.getchannel(0)
        if not any(image.histogram()[1:255]):
            image = image.convert("1", dither=Image.Dither.NONE)
    entries = _entries(image)
    rows = Dictionary(
        Predictor=15,
        Colors=len(image.getbands()),
        BitsPerComponent=entries["BitsPerComponent"],
        Columns=image.width,
    )
    data = b"".join(_image_chunks(encode_png(image)))
    return file.make_stream(data, Filter=Name.FlateDecode, DecodeParms=rows, **entries)


def _entries(image: Image.Image) -> dict[str, Any]:
    return {
        "Width": image.width,
        "Height": image.height,
        "ColorSpace": Name.DeviceRGB if image.mode == "RGB" else Name.DeviceGray,
        "BitsPerComponent": 1 if image.mode == "1" else 8,
    }


def _image_chunks(png: bytes) -> Iterator[bytes]:
    place = 8  # after the signature
    while place < len(png):
        length, kind = struct.unpack_from(">I4s", png, place)
        if kind == b"IDAT":
            yield png[place + 8 : place + 8 + length]
        place += length + 12


def _attach_profile(file: pikepdf.Pdf, stream: pikepdf.Stream, profile: bytes | None) -> None:
    """A phone's photograph would look dull without it."""
    channels, space = (3, b"RGB ") if stream.ColorSpace == Name.DeviceRGB else (1, b"GRAY")
    if profile and profile[16:20] == space:
        stream.ColorSpace = [Name.ICCBased, compressed(file, profile, N=channels)]
