"""Picture files to pixels and back."""

from __future__ import annotations

import io

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from oarlock.core.types import Array
from oarlock.errors import InputError

# Pillow knows more, but some of the others run outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000")
_PILLOW_ERRORS = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


def decode_picture(data: bytes) -> Array:
    """Upright 8-bit RGB, with anything transparent laid on white."""
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as picture:
            if picture.format == "TIFF" and (pages := getattr(picture, "n_frames", 1)) > 1:
                raise InputError(f"it holds {pages} pages; save each as a file of its own")
            ImageOps.exif_transpose(picture, in_place=True)
            return np.asarray(_to_rgb(picture))
    except UnidentifiedImageError:
        raise InputError(
            f"expected a picture ({', '.join(_FORMATS)}), got a file that starts with {data[:8]!r}"
        ) from None
    except _PILLOW_ERRORS as error:
        raise InputError(f"cannot read the picture: {error}") from None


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
