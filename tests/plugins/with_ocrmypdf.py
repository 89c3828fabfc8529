"""Unmodified OCRmyPDF with the plugin, judged by Poppler, PDFium and qpdf."""

import io
import os
import re
import subprocess
import sys

import img2pdf
import numpy as np
import ocrmypdf
import pikepdf
import pypdfium2
import pytest
from ocrmypdf.exceptions import BadArgsError
from PIL import Image

from oarlock import Pipeline
from pipeline import pages, toys
from plugins import tally

PLUGIN = "oarlock.plugins.ocrmypdf"
COMMAND = "ocrmypdf --plugin oarlock.plugins.ocrmypdf -l eng+deu --sidecar out.txt in.pdf out.pdf"
WHITE = {"fillcolor": "white", "resample": Image.Resampling.BICUBIC}
# Green is a space, so these are "rb r", then "b".
LINES = [("rbgr", 20, 40), ("b", 20, 120)]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def colors(tmp_path_factory):
    return reader(tmp_path_factory.mktemp("colors"), "b r")


@pytest.fixture(scope="module")
def marks(tmp_path_factory):
    return tally.models(tmp_path_factory.mktemp("marks"))


def reader(folder, letters, **options):
    return dict(zip(("detector", "recognizer"), pages.reader(folder, letters, **options)))


def scan(*images, dpi=72):
    files = [io.BytesIO() for _ in images]
    for image, file in zip(images, files):
        image.save(file, "PNG", dpi=(dpi, dpi))
    with open("in.pdf", "wb") as pdf:
        pdf.write(img2pdf.convert([file.getvalue() for file in files]))


def ocr(models, source="in.pdf", target="out.pdf", **options):
    named = {f"oarlock_{role}": path for role, path in models.items()}
    options = {"progress_bar": False, "output_type": "pdf", "optimize": 0} | named | options
    assert ocrmypdf.ocr(source, target, plugins=[PLUGIN], **options) == 0
    subprocess.run(["qpdf", "--check", target], check=True, capture_output=True)


def command(models):
    """With no other programs to be found, Tesseract among them."""
    flags = [f"--oarlock-{role}={path}" for role, path in models.items()]
    line = [sys.executable, "-m", *COMMAND.split(), *flags]
    return subprocess.run(line, env=os.environ | {"PATH": ""}, capture_output=True, text=True)


def pdftotext(*flags):
    return subprocess.check_output(["pdftotext", *flags, "out.pdf", "-"], encoding="utf-8")


def page_words():
    return [page.split() for page in pdftotext("-raw").split("\f")[:-1]]


def word_boxes():
    """Each word's text, with its left, top, right and bottom as the page is shown."""
    word = r'<word xMin="(.+)" yMin="(.+)" xMax="(.+)" yMax="(.+)">(.+)</word>'
    return [(text, np.array(box, float)) for *box, text in re.findall(word, pdftotext("-bbox"))]


def shown(number=0, path="out.pdf"):
    with pypdfium2.PdfDocument(path) as pdf:
        return pdf[number].render().to_pil().convert("RGB")


def assert_on_their_ink(count):
    """Each word's middle is on the colors that it names, and it is about as high as they are."""
    page, boxes = shown(), word_boxes()
    assert len(boxes) == count
    for text, box in boxes:
        color = page.getpixel(tuple((box[:2] + box[2:]) // 2))
        assert "rgb"[np.argmax(color)] in text and min(color) < 128, (text, box)
        assert pages.HEIGHT / 2 < min(box[2:] - box[:2]) < 3 * pages.HEIGHT


def test_the_command_needs_no_tesseract(colors):
    scan(pages.drawn(LINES), pages.drawn([]), pages.drawn(pages.stacked("br")))
    done = command(colors)
    assert done.returncode == 0, done.stderr
    assert page_words() == [["rb", "r", "b"], [], ["br"]]
    with open("out.txt") as sidecar:
        assert sidecar.read() == "rb r\nb\n\f\fbr\n"
    with pikepdf.open("out.pdf") as pdf:
        assert "Oarlock" in str(pdf.docinfo.Creator)


def test_plain_ocrmypdf_is_unchanged():
    script = """
import sys
from ocrmypdf.cli import get_options_and_plugins
options, plugins = get_options_and_plugins(["in.pdf", "out.pdf"])
print(type(plugins.get_ocr_engine(options=options)).__name__, "oarlock" in sys.modules)"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert said == "TesseractOcrEngine False\n"


@pytest.mark.parametrize("renderer", ["auto", "fpdf2", "sandwich", "hocr"])
def test_each_renderer_puts_words_on_their_ink_unseen(colors, renderer):
    scan(pages.drawn(LINES))
    ocr(colors, pdf_renderer=renderer, sidecar="out.txt")
    assert page_words() == [["rb", "r", "b"]]
    assert_on_their_ink(3)
    assert shown() == shown(path="in.pdf")
    with open("out.txt") as sidecar:
        assert sidecar.read() == "rb r\nb\n"


def test_the_two_steps_through_hocr(colors, tmp_path):
    scan(pages.drawn(LINES), pages.drawn([]))
    named = {f"oarlock_{role}": str(path) for role, path in colors.items()}
    work = tmp_path / "work"
    work.mkdir()
    ocrmypdf.api._pdf_to_hocr(tmp_path / "in.pdf", work, plugins=[PLUGIN], **named)
    ocrmypdf.api._hocr_to_ocr_pdf(work, tmp_path / "out.pdf", plugins=[PLUGIN], optimize=0)
    assert page_words() == [["rb", "r", "b"], []]
    assert_on_their_ink(3)


@pytest.mark.parametrize("angle", [90, 180, 270])
def test_text_lies_as_its_page_does(tmp_path, angle):
    scan(pages.drawn([("rbgrb", 20, 40), ("brbgbr", 20, 120)], angle=angle))
    colors = reader(tmp_path, "b r", sharpness=toys.TIED)
    ocr(colors | {"classifier": pages.line_classifier(tmp_path / "cls")})
    assert page_words() == [["rb", "rb", "brb", "br"]]
    assert_on_their_ink(4)


@pytest.mark.parametrize("degrees", [-5, 1, 4])
def test_words_of_a_skewed_page_stay_whole_and_in_place(colors, degrees):
    lines = [("rbrgbrbgrbrgbrb", 40, top) for top in (70, 170)]
    scan(pages.drawn(lines, (680, 260)).rotate(degrees, fillcolor="white"))
    ocr(colors)
    assert sorted(pdftotext().split()) == ["brb"] * 4 + ["rbr"] * 4
    assert_on_their_ink(8)


def test_a_steep_line_keeps_its_slope_and_its_size(colors):
    scan(pages.drawn([("rbrbrb", 40, 150)], (320, 320)).rotate(30, fillcolor="white"))
    ocr(colors)
    with pypdfium2.PdfDocument("out.pdf") as pdf:
        text = pdf[0].get_textpage()
        assert text.get_text_range().strip() == "rbrbrb"
        first, last = (complex(*text.get_charbox(index)[:2]) for index in (0, 4))  # both r
        assert np.angle(last - first, deg=True) == pytest.approx(30, abs=1)
        assert pages.HEIGHT < pypdfium2.raw.FPDFText_GetFontSize(text, 0) < 2 * pages.HEIGHT


@pytest.mark.parametrize(
    ("letters", "blocks", "text"),
    [
        ("文7中", "rbgrb", "中文7中文"),
        ("국 한", "rbgbr", "한국 국한"),
        ("ב א", "rbgbrb", "באב בא"),  # the rightmost block comes first
        (")\\(", "rgbr", "(\\)("),
    ],
)
def test_spaces_are_those_that_were_read(tmp_path, letters, blocks, text):
    scan(pages.drawn(pages.stacked(blocks)))
    ocr(reader(tmp_path, letters))
    assert re.sub("[\u202a-\u202c]", "", pdftotext()).split() == text.split()


def test_pages_are_rotated_upright(marks):
    upright = tally.drawn([9, 7, 8])
    turned = [upright.rotate(-angle, expand=True) for angle in (0, 90, 180, 270)]
    scan(*turned, tally.drawn([]), tally.drawn([6]).rotate(180))
    ocr(marks, rotate_pages=True)
    assert page_words()[:5] == [["x" * 9, "x" * 7, "x" * 8]] * 4 + [[]]
    with pikepdf.open("out.pdf") as pdf:  # Six letters are too few to turn a page by.
        assert [page.rotation for page in pdf.pages] == [0, 270, 180, 90, 0, 0]


def test_vertical_writing_is_told_from_a_page_on_its_side(tmp_path):
    rows, columns = (tally.drawn([9, 7, 8], vertical) for vertical in (False, True))
    scan(rows, columns, rows.rotate(-90, expand=True), columns.rotate(-90, expand=True))
    ocr(tally.models(tmp_path, "中"), rotate_pages=True)
    with pikepdf.open("out.pdf") as pdf:
        assert [page.rotation for page in pdf.pages] == [0, 0, 270, 270]


@pytest.mark.parametrize("degrees", [-3, 6, 93])
def test_deskewing_levels_the_lines(marks, degrees):
    scan(tally.drawn([9, 9, 9]).rotate(degrees, expand=True, **WHITE))
    ocr(marks, deskew=True)
    ink = np.asarray(shown().convert("L")) < 128
    # Half a degree would add three pixels to each band.
    assert ink.any(axis=0 if degrees > 45 else 1).sum() <= 3 * (tally.HEIGHT + 3)
    assert page_words() == [["x" * 9] * 3]


@pytest.mark.parametrize("counts", [[], [9]], ids=["blank", "a stamp"])
def test_deskewing_leaves_a_page_without_evidence(marks, counts):
    scan(tally.drawn(counts).rotate(8, **WHITE))
    ocr(marks, deskew=True)
    assert shown() == shown(path="in.pdf")


@pytest.mark.parametrize("mode", ["redo_ocr", "force_ocr"])
def test_an_earlier_layer_is_replaced(colors, tmp_path, mode):
    scan(pages.drawn(LINES))
    ocr(reader(tmp_path, "y z"), target="old.pdf")
    ocr(colors, source="old.pdf", oversample=72, **{mode: True})
    assert page_words() == [["rb", "r", "b"]]
    assert_on_their_ink(3)


@pytest.fixture
def made(monkeypatch, colors):
    """The models and threads of each pipeline that is asked for, on a machine of four cores."""
    made = []

    def pipeline(*models, threads, **options):
        made.append((models, threads))
        return Pipeline(*colors.values(), threads=1, **options)

    monkeypatch.setattr(f"{PLUGIN}.default_threads", lambda: 4)
    monkeypatch.setattr(f"{PLUGIN}.models.Pipeline", pipeline)
    clear = sys.modules[f"{PLUGIN}.models"]._cached_pipelines.cache_clear
    clear()
    yield made
    clear()


@pytest.mark.parametrize(
    ("count", "options", "threads"),
    [
        (4, {"jobs": 3}, 1),
        (2, {"jobs": 3}, 3),
        (1, {"jobs": 1}, 1),
        (1, {"jobs": 64}, 4),
        (5, {"pages": "2"}, 4),
    ],
)
def test_workers_share_one_pipeline_within_jobs(made, count, options, threads):
    scan(*[pages.drawn(LINES)] * count)
    ocr({}, **options)
    assert [each for _, each in made] == [threads]


def test_a_recognizer_may_be_given_its_dictionary(colors, tmp_path):
    scan(pages.drawn(LINES))
    (tmp_path / "keys.txt").write_text("x\ny\nz\n")
    ocr(colors | {"recognizer": toys.color_reader(tmp_path / "bare"), "labels": "keys.txt"})
    assert page_words() == [["zxyz", "x"]]


def test_workers_may_be_processes(colors):
    scan(pages.drawn(LINES), pages.drawn(pages.stacked("br")))
    ocr(colors, use_threads=False, jobs=2)
    assert page_words() == [["rb", "r", "b"], ["br"]]


@pytest.mark.parametrize(
    ("options", "recognizer"),
    [
        ({}, "PP-OCRv6_small_rec"),
        ({"language": "chi_sim+fra", "oarlock_models": "tiny"}, "PP-OCRv6_tiny_rec"),
        ({"language": "eng+rus"}, "eslav_PP-OCRv5_mobile_rec"),
        ({"language": "kor"}, "korean_PP-OCRv5_mobile_rec"),
    ],
)
def test_languages_pick_the_recognizer(made, options, recognizer):
    scan(pages.drawn(LINES))
    ocr({}, **options)
    assert [models[-1] for models, _ in made] == [recognizer]


def test_the_engine_none_loads_no_model(made):
    scan(pages.drawn(LINES))
    ocr({}, ocr_engine="none")
    assert (made, page_words()) == ([], [[]])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"language": "heb"}, "known to read 'heb'"),
        ({"language": "kor+rus"}, "reads all of kor.rus"),
        ({"oarlock_models": "huge"}, "--oarlock-models takes one of"),
        ({"ocr_engine": "tesseract"}, "replaces Tesseract"),
        ({"tesseract_timeout": 0}, "tesseract_timeout is an option of Tesseract"),
        (
            {"oarlock_detector": "det", "oarlock_recognizer": "rec", "rotate_pages": True},
            "--rotate-pages needs a line classifier",
        ),
    ],
)
def test_what_cannot_be_done_is_refused(made, options, cause):
    scan(pages.drawn(LINES))
    with pytest.raises(BadArgsError, match=cause):
        ocr({}, **options)


def test_a_missing_model_is_named_without_a_traceback(colors):
    scan(pages.drawn(LINES))
    done = command(colors | {"detector": "./absent"})
    assert done.returncode != 0 and not os.path.exists("out.pdf")
    assert "absent" in done.stderr and "Traceback" not in done.stderr


def test_a_doubtful_page_is_logged(colors, caplog):
    scan(tally.drawn([9, 9, 9]))  # with none of the colors that are letters
    ocr(colors)
    assert "does not fit the script" in caplog.text
