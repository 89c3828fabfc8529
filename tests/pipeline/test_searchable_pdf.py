"""Searchable PDFs, as PDFium and qpdf see them."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from oarlock.pipeline.inputs.images import Decoding
from oarlock.pipeline.outputs.exports import FORMATS
from oarlock.pipeline.outputs.exports.document import ExportTarget, OcrDocument
from pipeline import pages
from pipeline.test_text_layer import BLOCKS, HELLO, SCAN, pdf

pikepdf = pytest.importorskip("pikepdf")
pdfium = pytest.importorskip("pypdfium2")
pytest.importorskip("fontTools")
NOISE = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
ENCRYPTED = Path(__file__).parent / "documents"


@pytest.fixture
def ocr(oarlock, tmp_path):
    detector, recognizer = pages.reader(tmp_path / "models")
    models = "--detector", detector, "--recognizer", recognizer, "--engine", "reference"
    return lambda *arguments, **options: oarlock("ocr", *arguments, *models, **options)


def texts(source):
    return [page.get_textpage().get_text_range().split() for page in pdfium.PdfDocument(source)]


def rendered(source, number=0, width=None):
    page = pdfium.PdfDocument(source)[number]
    scale = width / page.get_width() * (1 - 1e-6) if width else 1
    return page.render(scale, rev_byteorder=True).to_numpy().copy()


def saved(image, kind="PNG", **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def exported(source, size, lines=(), **record):
    records = [{"size": size, "lines": list(lines), **record}]
    document = OcrDocument("in", source, Decoding(for_ocr=True), lambda: iter(records))
    FORMATS["pdf"].write([document], ExportTarget(stream := io.BytesIO()))
    with pikepdf.open(io.BytesIO(stream.getvalue())) as file:
        assert file.check_pdf_syntax() == []
    return stream.getvalue()


def line(text, words, angle=0):
    """Its words are 50 by 20 pixels, 10 apart, from (200, 200), turned clockwise by `angle`."""
    turn = np.exp(1j * np.radians(angle))

    def corners(left, right):
        points = 200 + 200j + turn * np.array([left, right, right + 20j, left + 20j])
        return np.c_[points.real, points.imag].round().astype(int).tolist()

    placed = [{"text": word, "corners": corners(60 * n, 60 * n + 50)} for n, word in words]
    return {"text": text, "corners": corners(0, 60 * len(placed) - 10), "words": placed}


@pytest.mark.parametrize("angle", [0, 2, -30, 90, 180, 270])
def test_each_word_is_found_in_its_place_at_any_angle(angle):
    words = ["Café", "(a\\b)", "𝒳yz"]  # noqa: RUF001
    placed = line(" ".join(words), enumerate(words), angle)
    data = exported(saved(Image.new("L", (400, 400), 255), dpi=(144, 144)), [400, 400], [placed])
    assert texts(data) == [words[::-1] if angle == 180 else words]  # PDFium goes from the left.
    text = pdfium.PdfDocument(data)[0].get_textpage()
    start, count = text.search("Café").get_next()
    boxes = np.array([text.get_charbox(start + n, loose=True) for n in range(count)])
    left, bottom, right, top = *boxes.min(axis=0)[:2], *boxes.max(axis=0)[2:]
    center = np.mean(placed["words"][0]["corners"], axis=0)
    np.testing.assert_allclose([left + right, 400 - top - bottom], center, atol=2)
    if angle == 0:
        assert right - left == pytest.approx(25, abs=0.2)
    assert rendered(data).min() == 255


@pytest.mark.parametrize(
    ("text", "words"),
    [("中文字", enumerate("中文字")), ("Привет мир", enumerate(["Привет", "мир"]))],
)
def test_any_script_comes_back(text, words):
    data = exported(saved(Image.new("L", (400, 400))), [400, 400], [line(text, words)])
    assert texts(data) == [text.split()]


def test_lines_whose_boxes_overlap_stay_apart():
    lines = [line("TAX", [(0, "TAX")]), line("DUE", [(0.75, "DUE")])]
    assert texts(exported(saved(Image.new("L", (400, 400))), [400, 400], lines)) == [["TAX", "DUE"]]


def test_hebrew_is_set_as_it_looks_and_read_in_logical_order():
    placed = line("שלום עולם", [(1, "שלום"), (0, "עולם")])
    (found,) = texts(exported(saved(Image.new("L", (400, 400))), [400, 400], [placed]))
    assert sorted(found) == ["עולם", "שלום"]


@pytest.mark.parametrize(("mode", "bits", "channels"), [("RGB", 8, 3), ("L", 8, 1), ("1", 1, 1)])
def test_an_image_keeps_its_pixels_and_its_resolution(mode, bits, channels):
    image = Image.fromarray(NOISE).convert(mode)
    data = exported(saved(image, dpi=(300, 300)), image.size)
    assert pdfium.PdfDocument(data)[0].get_size() == pytest.approx((9.6, 7.2), abs=1e-3)
    np.testing.assert_array_equal(rendered(data, width=40), image.convert("RGB"))
    with pikepdf.open(io.BytesIO(data)) as file:
        scan = file.pages[0].Resources.XObject.Scan
        assert (scan.BitsPerComponent, scan.DecodeParms.Colors) == (bits, channels)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_jpeg_goes_in_unchanged_and_stands_upright(orientation):
    (exif := Image.Exif())[274] = orientation
    jpeg = saved(Image.fromarray(NOISE), "JPEG", exif=exif, subsampling=0)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(jpeg)))
    data = exported(jpeg, upright.size)
    assert jpeg in data
    np.testing.assert_array_equal(rendered(data, width=upright.width), upright)


@pytest.mark.parametrize("size", [(1, 1), (30_000, 2), (2, 30_000)])
def test_a_page_has_a_size_that_viewers_take(size):
    sides = pdfium.PdfDocument(exported(saved(Image.new("L", size)), size))[0].get_size()
    assert 3 <= min(sides) <= max(sides) <= 14_400


@pytest.mark.parametrize("entries", [{}, {"Rotate": 180, "CropBox": [5, 5, 300, 250]}])
def test_a_pdf_keeps_its_streams_and_looks_the_same(ocr, entries):
    # It leaves a matrix behind, as careless files do.
    Path("a.pdf").write_bytes(pdf(f"{HELLO}{SCAN} q 2 0 0 2 9 9 cm", **entries))
    ocr("a.pdf", "-o", "out.pdf", "--dpi", 72)
    word = "rgb" if entries else "bgr"
    assert sorted(texts("out.pdf")[0]) == ["Hello,", word, "world"]
    np.testing.assert_array_equal(rendered("out.pdf"), rendered("a.pdf"))
    text = pdfium.PdfDocument("out.pdf")[0].get_textpage()
    assert word in text.get_text_bounded(20, 88, 140, 108)
    with pikepdf.open("a.pdf") as before, pikepdf.open("out.pdf") as after:
        old, new = (
            {each.read_raw_bytes() for each in file.objects if isinstance(each, pikepdf.Stream)}
            for file in (before, after)
        )
    assert old < new
    assert sorted(os.listdir()) == ["a.pdf", "models", "out.pdf"]


@pytest.mark.parametrize("options", [[], ["--no-text-layer"]])
def test_text_that_it_has_is_not_doubled(ocr, options):
    Path("a.pdf").write_bytes(pdf(BLOCKS))
    ocr("a.pdf", "-o", "out.pdf", *options)
    assert texts("out.pdf") == [["rgbrgb"]]


def test_an_earlier_ocr_is_replaced(ocr):
    Path("a.pdf").write_bytes(pdf(f"{SCAN} q 3 Tr BT /F 12 Tf 20 90 Td (stale) Tj ET Q {HELLO}"))
    ocr("a.pdf", "-o", "once.pdf")
    ocr("once.pdf", "-o", "twice.pdf")
    for name in "once.pdf", "twice.pdf":
        assert sorted(texts(name)[0]) == ["Hello,", "bgr", "world"]
        np.testing.assert_array_equal(rendered(name), rendered("a.pdf"))


def test_an_earlier_ocr_stays_if_the_new_one_is_doubtful():
    source, junk = pdf(f"{SCAN} 3 Tr {HELLO}"), line("..", [(0, "..")])
    assert texts(exported(source, [320, 256], [junk], page=1, warning="!")) == [["Hello,", "world"]]


def test_a_signed_pdf_is_refused_unless_the_signature_may_go(ocr):
    with pikepdf.open(io.BytesIO(pdf(SCAN))) as file:
        field = {"/FT": pikepdf.Name.Sig, "/V": {"/ByteRange": [0, 1, 2, 3]}}
        file.Root.AcroForm = {"/SigFlags": 3, "/Fields": [{"/Kids": [field]}]}
        file.save("a.pdf")
    assert "signed" in (error := ocr("a.pdf", "-o", "out.pdf", status=1).err)
    assert "--drop-signature" in error and not Path("out.pdf").exists()
    pages.drawn(pages.stacked("rg")).save("b.png")
    assert "a.pdf: the PDF is signed" in ocr("a.pdf", "b.png", "-o", "folder", status=1).err
    assert [path.name for path in Path("folder").glob("*.pdf")] == ["b.pdf"]
    assert ocr("a.pdf").out == "bgr\n"
    ocr("a.pdf", "-o", "out.pdf", "--drop-signature")
    assert texts("out.pdf") == [["bgr"]] and b"ByteRange" not in Path("out.pdf").read_bytes()


def test_restrictions_stay(ocr):
    ocr(ENCRYPTED / "no_copying.pdf", "-o", "out.pdf", "--dpi", 72)
    with pikepdf.open("out.pdf") as file, pikepdf.open(ENCRYPTED / "no_copying.pdf") as source:
        assert file.is_encrypted and file.allow == source.allow


def test_a_page_that_fails_stays_without_text_and_resumes(ocr, monkeypatch):
    from oarlock.pipeline.runners.job import Runner

    pages.save_pdf("a.pdf", "rg", "gb", "br")
    process = Runner.process

    def fail_on_the_second(self, item, *rest):
        assert item.sample.page != 2, "it fails"
        return process(self, item, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(Runner, "process", fail_on_the_second)
        assert "a.pdf, page 2" in ocr("a.pdf", "-o", "out.pdf", "--dpi", 72, status=1).err
    assert texts("out.pdf") == [["rg"], [], ["br"]]
    seen = []
    monkeypatch.setattr(Runner, "process", lambda *a: seen.append(a[1].sample.page) or process(*a))
    ocr("a.pdf", "-o", "out.pdf", "--dpi", 72, "--resume")
    assert (texts("out.pdf"), seen) == ([["rg"], ["gb"], ["br"]], [2])
    assert not Path("out.pdf.unfinished").exists()


def test_several_inputs_make_one_file_in_their_order(ocr, monkeypatch):
    monkeypatch.setattr("oarlock.pipeline.outputs.exports.pdf.writer._PART_BYTES", 1)
    pages.save_tiff("a.tif", *(pages.drawn(pages.stacked(text)) for text in ("rg", "gb", "bg")))
    pages.save_pdf("b.pdf", "br", "rb")
    Path("c.png").write_bytes(b"no image")
    pages.drawn(pages.stacked("gr")).save("d.png")
    outcome = ocr("a.tif", "b.pdf", "c.png", "d.png", "-o", "out.pdf", "--dpi", 72, status=1)
    assert "c.png: expected an image" in outcome.err
    assert texts("out.pdf") == [["rg"], ["gb"], ["bg"], ["br"], ["rb"], ["gr"]]


def test_an_output_is_complete_or_absent(ocr, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    pages.save_pdf("a.pdf", "rg")
    Path("out.pdf").write_text("earlier")
    monkeypatch.setattr(pikepdf.Pdf, "save", full)
    assert "out.pdf: No space" in ocr("a.pdf", "-o", "out.pdf", status=1).err
    assert Path("out.pdf").read_text() == "earlier"
