"""Image files as scanners, fax machines and phones save them."""

import io
import os
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from oarlock.pipeline.inputs.images import Decoding, decode_image
from pipeline import pages, toys

FOR_OCR = Decoding(for_ocr=True)


def gray_tiff(data, width, bits, photometric=1, sample_format=1):
    """Of one row, since Pillow writes few of these kinds."""
    tags = {256: width, 257: 1, 258: bits, 262: photometric, 273: 8, 279: len(data)}
    tags[339] = sample_format
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(data)) + data + directory


def saved(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("decoding", [Decoding(), FOR_OCR])
@pytest.mark.parametrize(
    "data",
    [
        gray_tiff(bytes.fromhex("000800fff000"), 3, 12),
        gray_tiff(struct.pack("<3H", 0xFFFF, 0x7FFF, 0), 3, 16, photometric=0),
        gray_tiff(struct.pack("<3i", 0, 128, 255), 3, 32, sample_format=2),
        gray_tiff(struct.pack("<3i", 0, 0x8000, 0xFFFF), 3, 32, sample_format=2),
        gray_tiff(struct.pack("<3i", 0, 1 << 30, (1 << 31) - 1), 3, 32, sample_format=2),
        gray_tiff(struct.pack("<3I", 0, 1 << 31, (1 << 32) - 1), 3, 32),
    ],
    ids=["12", "16 white is zero", "8 in 32", "16 in 32", "signed 32", "unsigned 32"],
)
def test_deep_levels_give_black_gray_and_white(data, decoding):
    assert decode_image(data, decoding)[0, :, 0].tolist() == [0, 128, 255]


def test_for_ocr_twelve_bits_in_a_file_of_sixteen_are_not_left_dark():
    data = saved(Image.fromarray(np.array([[0, 2048, 4095]], np.uint16)), "PNG")
    assert decode_image(data, FOR_OCR)[0, :, 0].tolist() == [0, 128, 255]
    assert decode_image(data)[0, :, 0].tolist() == [0, 8, 15]


@pytest.mark.parametrize(
    ("kind", "options", "shape"),
    [
        ("TIFF", {"dpi": (204, 102), "compression": "group3"}, (40, 30)),
        ("TIFF", {"dpi": (100, 300)}, (20, 90)),
        ("TIFF", {"dpi": (204, 196)}, (20, 30)),
        ("TIFF", {"dpi": (204, 102), "tiffinfo": {274: 6}}, (30, 40)),
        ("TIFF", {"dpi": (3000, 2)}, (20, 30)),
        ("PNG", {"dpi": (204, 102)}, (40, 30)),
    ],
)
def test_pixels_are_made_square(kind, options, shape):
    assert (
        decode_image(saved(Image.new("1", (30, 20)), kind, **options), FOR_OCR).shape[:2] == shape
    )


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize(("inks", "ground"), [([0], 255), ([255], 0), ([0, 255], 128)])
def test_for_ocr_transparency_is_laid_on_what_shows_the_text(mode, inks, ground):
    image = Image.new("RGBA", (40, 20))
    for number, ink in enumerate(inks):
        image.paste((ink, ink, ink, 255), (5 + 20 * number, 5, 15 + 20 * number, 15))
    data = saved(image.convert(mode), "PNG")
    assert decode_image(data, FOR_OCR)[0, 0, 0] == ground
    assert decode_image(data)[0, 0, 0] == 255


@pytest.mark.parametrize("name", ["a.heic", "a.avif"])
def test_what_phones_save_is_read_upright(arrays, tmp_path, name):
    pytest.importorskip("pillow_heif").register_heif_opener()
    image = Image.new("L", (64, 32), 255)
    image.paste(0, (0, 0, 32, 32))
    (exif := Image.Exif())[274] = 6
    image.save(name, exif=exif.tobytes(), quality=95)
    got = arrays(toys.echo(tmp_path / "echo"), name, "--rgb")["y"][0, 0]
    assert got.round().tolist() == [[0] * 32] * 32 + [[1] * 32] * 32


@pytest.mark.parametrize("argument", ["in", "in/*"])
def test_a_folder_gives_files_by_their_content_too(oarlock, tmp_path, argument):
    pytest.importorskip("pypdfium2")
    Path("in").mkdir()
    Image.new("L", (4, 4)).save("in/SCAN0001", "PNG")
    Image.new("L", (4, 4)).save("in/fax.001", "TIFF")
    Path("in/letter.dat").write_bytes(pages.pdf(pages.pdf_page([], (4, 4))))
    for name, text in {
        "cars": "BMW and others",
        "plan": "P3 is late",
        "x.py": 'a = "%PDF-"',
    }.items():
        Path("in", name).write_text(text)
    if hasattr(os, "mkfifo"):
        os.mkfifo("in/pipe")
    options = ["--rgb", "--json", "--engine", "reference"]
    records = oarlock("run", toys.echo(tmp_path / "echo"), argument, *options).records
    assert [Path(each["input"]).name for each in records] == ["SCAN0001", "fax.001", "letter.dat"]


@pytest.mark.parametrize("data", [b"P6 abc 1 255 ", b"\0\1\2 nothing", b"plain words"])
def test_a_refusal_quotes_no_python(oarlock, data):
    Path("a.png").write_bytes(data)
    error = oarlock("run", toys.SHAPES, "a.png", "--engine", "reference", status=1).err
    assert "image" in error and "b'" not in error
