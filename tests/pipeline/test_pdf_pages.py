"""Scanned pages, damaged pages and missing fonts. pikepdf writes the files."""

import io
import json
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from oarlock import Pipeline
from oarlock.pipeline.inputs.pdf.document import Pdf
from pipeline import pages, toys

pikepdf = pytest.importorskip("pikepdf")
pytest.importorskip("pypdfium2")
Name = pikepdf.Name

NOISE = np.random.default_rng(0).integers(0, 256, (60, 90), np.uint8)
HELVETICA = {"/Type": Name.Font, "/Subtype": Name.Type1, "/BaseFont": Name.Helvetica}
WHOLE_PAGE = b"q 72 0 0 48 0 0 cm /I Do Q "


def jpeg(levels=NOISE):
    Image.fromarray(levels).save(buffer := io.BytesIO(), "JPEG")
    return buffer.getvalue()


def save(marks=WHOLE_PAGE, data=None, kind="/DCTDecode", font=HELVETICA, size=(72, 48), **entries):
    """One page, which may draw a gray image I of 90 by 60, a form G of that, and a font F."""
    pdf = pikepdf.new()
    page = pdf.add_blank_page(page_size=size)
    image = {"Width": 90, "Height": 60, "BitsPerComponent": 8, "ColorSpace": Name.DeviceGray}
    data = jpeg() if data is None else data
    objects = {
        "/I": pdf.make_stream(data, Subtype=Name.Image, Filter=Name(kind), **image | entries)
    }
    form = {"Subtype": Name.Form, "BBox": [0, 0, 2, 2], "Resources": {"/XObject": objects}}
    objects["/G"] = pdf.make_stream(b"2 0 0 2 0 0 cm /I Do", **form)
    page.Resources = pikepdf.Dictionary(XObject=objects, Font={"/F": font})
    page.Contents = pdf.make_stream(marks)
    pdf.save("a.pdf", compress_streams=False, stream_decode_level=pikepdf.StreamDecodeLevel.none)
    return "a.pdf"


@pytest.fixture
def pixels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = toys.echo(tmp_path / "echo")
    return lambda path, **options: list(
        Pipeline(model, bgr=False, engine="reference", **options).map(path)
    )


@pytest.mark.parametrize(
    ("marks", "options", "dpi", "shape"),
    [
        (WHOLE_PAGE, {}, 90, (60, 90)),
        (b"36 0 0 24 0 0 cm /G Do", {}, 90, (60, 90)),
        (b"0 36 -24 0 40 0 cm /I Do 1 0 0 1 0 1 cm /I Do", {}, 180, (120, 180)),
        (WHOLE_PAGE + b"BT /F 9 Tf 3 Tr (hidden) Tj ET", {}, 90, (60, 90)),
        (WHOLE_PAGE + b"BT /F 9 Tf (stamp) Tj ET", {}, 200, (134, 200)),
        (b"9 0 0 6 0 0 cm /I Do", {}, None, (134, 200)),
        (WHOLE_PAGE, {"dpi": 144}, None, (96, 144)),
    ],
    ids=["scan", "in a form", "two strips", "hidden text", "type on it", "a logo", "asked for"],
)
def test_a_scan_is_drawn_at_its_own_resolution(pixels, marks, options, dpi, shape):
    (record,) = pixels(save(marks), **options)
    assert (record.get("dpi"), np.shape(record["outputs"]["y"])[2:]) == (dpi, shape)


def test_a_scan_keeps_its_very_pixels(pixels):
    (record,) = pixels(save(data=zlib.compress(NOISE.tobytes()), kind="/FlateDecode"))
    assert np.array_equal(np.round(255 * np.array(record["outputs"]["y"])[0, 0]), NOISE)


@pytest.mark.parametrize(
    "damage",
    [
        {"data": jpeg()[:150]},
        {"data": jpeg()[:2000]},
        {"data": b"no image", "kind": "/JPXDecode"},
        {"data": b"", "kind": "/CCITTFaxDecode"},
        {"data": zlib.compress(NOISE.tobytes())[:3000], "kind": "/FlateDecode"},
        {"data": b"not compressed", "kind": "/FlateDecode"},
        {"marks": b"72 0 0 48 0 0 cm /Lost Do"},
    ],
    ids=["JPEG head", "half a JPEG", "JPEG 2000", "fax", "half of Flate", "Flate", "no such image"],
)
def test_a_damaged_scan_is_an_error(pixels, damage):
    (record,) = pixels(save(**damage))
    assert record["error"].startswith("the page is damaged")


@pytest.mark.parametrize(
    "sound",
    [
        {"marks": b""},
        {"data": jpeg() + b"\0 padding"},
        {"data": zlib.compress(bytes(12 * 60)), "kind": "/FlateDecode", "BitsPerComponent": 1},
        {"data": zlib.compress(bytes(45 * 60)), "kind": "/FlateDecode", "BitsPerComponent": 4},
        {"data": b"broken", "marks": b"BT /F 9 Tf (text) Tj ET 4 0 0 4 0 0 cm /I Do"},
    ],
    ids=["blank", "padded", "1 bit", "4 bits", "a broken icon"],
)
def test_a_sound_page_is_no_error(pixels, sound):
    assert "error" not in pixels(save(**sound))[0]


WITHOUT_FONTS = """
import pypdfium2
from oarlock.cli import main

class NoFonts(pypdfium2.PdfSysfontBase):
    MapFont = GetFont = EnumFonts = lambda *arguments: None

NoFonts().setup()
main()
"""


def song(encoding="/UniGB-UCS2-H", ordering="GB1"):
    name = Name("/STSong-Light")
    system = {"/Registry": "Adobe", "/Ordering": ordering, "/Supplement": 2}
    descriptor = {"/FontName": name, "/Flags": 6, "/Ascent": 800, "/Descent": -200}
    glyphs = {"/Type": Name.Font, "/Subtype": Name.CIDFontType0, "/BaseFont": name}
    glyphs |= {"/CIDSystemInfo": system, "/FontDescriptor": descriptor}
    font = {"/Type": Name.Font, "/Subtype": Name.Type0, "/BaseFont": name}
    return font | {"/Encoding": Name(encoding), "/DescendantFonts": [glyphs]}


def test_text_whose_font_is_missing_comes_from_the_text_layer(tmp_path, monkeypatch):
    pytest.importorskip("cv2")
    monkeypatch.chdir(tmp_path)
    detector, recognizer = pages.reader(tmp_path)
    shown = "BT /F 20 Tf {} Tr 20 {} Td <{}> Tj ET ".format
    marks = pages.pdf_page([("rg", 20, 20), ("gb", 20, 170)])[1] + " 0 g "
    marks += shown(0, 140, "合计金额".encode("utf-16-be").hex())
    marks += shown(3, 20, "看不见".encode("utf-16-be").hex())
    command = [sys.executable, "-c", WITHOUT_FONTS, "run", detector, "a.pdf", "--then", recognizer]
    command += ["--json", "--dpi", "72", "--engine", "reference"]
    save(marks.encode(), font=song(), size=pages.SIZE)
    record = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert record["text"] == "rg\n合计金额\ngb"
    line = record["lines"][1]
    assert line["source"] == "text layer"
    assert np.allclose(line["corners"], [[20, 100], [100, 100], [100, 120], [20, 120]], atol=2)


def test_a_claim_of_a_million_pages_is_one_error(pixels):
    data = pages.pdf(*[pages.pdf_page([], (4, 4))] * 2).replace(b"/Count 2", b"/Count 1000000")
    *good, last = pixels(data)
    assert [each["page"] for each in good if "outputs" in each] == [1, 2]
    assert last["error"] == "the PDF is damaged: it claims 1,000,000 pages, but has 2"


def test_a_long_file_is_opened_again_only_for_its_size(pixels, monkeypatch):
    openings, open_file = [], Pdf._open
    monkeypatch.setattr(Pdf, "_open", lambda self: openings.append(self) or open_file(self))
    assert len(pixels(pages.pdf(*[pages.pdf_page([], (1, 1))] * 100))) == 100
    assert len(openings) == 1


@pytest.mark.parametrize("how", ["in place", "by renaming"])
def test_a_file_that_is_replaced_gives_no_page_of_the_new_one(pixels, monkeypatch, how):
    if how == "by renaming" and sys.platform == "win32":
        pytest.skip("Windows renames nothing over an open file")
    Path("a.pdf").write_bytes(pages.pdf(*[pages.pdf_page([], (4, 4))] * 8))
    other, page = pages.pdf(*[pages.pdf_page([], (40, 40))] * 8), Pdf.page

    def replacing(self, number):
        if number == 3:
            Path("a.pdf" if how == "in place" else "b.pdf").write_bytes(other)
            if how == "by renaming":
                Path("b.pdf").replace("a.pdf")
        return page(self, number)

    monkeypatch.setattr(Pdf, "page", replacing)
    *good, last = pixels("a.pdf", dpi=72)
    assert [np.shape(each["outputs"]["y"])[2:] for each in good] == [(4, 4)] * 2
    assert last["error"] == "the file changed while it was being read"


def test_pdfium_never_calls_back_into_python_to_read(pixels, monkeypatch):
    """It would swallow a Ctrl-C there, and draw a blank page."""
    import pypdfium2.raw

    monkeypatch.setattr(pypdfium2.raw, "FPDF_LoadCustomDocument", None)
    for source in (save(), Path("a.pdf").read_bytes()):
        assert "outputs" in pixels(source)[0]
