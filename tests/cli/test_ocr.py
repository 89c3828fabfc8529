"""`oarlock ocr` and `oarlock models`, with toys under the published models' names."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from oarlock import Pipeline
from oarlock.errors import InputError
from oarlock.formats.published import published_tasks
from oarlock.pipeline.languages import SCRIPTS
from oarlock.pipeline.ocr_models import choose_ocr_models, languages_of
from pipeline import pages, toys

pytest.importorskip("cv2")
CLASSIFIER = "PP-LCNet_x0_25_textline_ori"


@pytest.fixture
def ocr(oarlock):
    toys.ink_detector(Path("PP-OCRv6_small_det"))
    toys.color_reader(Path("PP-OCRv6_small_rec"), pages.READER % "b, g, r", toys.TIED)
    pages.line_classifier(Path(CLASSIFIER))
    return lambda *given, **options: oarlock("ocr", *given, "--engine", "reference", **options)


def scan(path, *texts, angle=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pages.drawn(pages.stacked(*texts), angle=angle).save(path)
    return path


def test_it_needs_only_the_input_and_turns_it_upright(ocr):
    assert ocr(scan("a.png", "rgbrg", "bgrbg", angle=180)).out == "rgbrg\nbgrbg\n"
    assert Pipeline.ocr(engine="reference")("a.png")["text"] == "rgbrg\nbgrbg"


def test_pages_and_inputs_are_set_apart(ocr):
    pages.save_pdf("b.pdf", "gb", "br")
    assert ocr("b.pdf").out == "gb\n\fbr\n"
    out = ocr(scan("a.png", "rg"), "b.pdf", "--pages", 2).out
    assert out == "==> a.png <==\nrg\n\f==> b.pdf, page 2 <==\nbr\n"


def test_lines_with_a_low_score_are_dropped(ocr):
    page = pages.drawn(pages.stacked("rg"))
    page.paste((255, 255, 0), (20, 120, 140, 140))  # as red as it is green
    page.save("a.png")
    options = "a.png", "--classifier", "none", "--json"
    (everything,) = ocr(*options, "--min-score", 0).records
    assert [round(line["score"], 1) for line in everything["lines"]] == [1, 0.5]
    assert ocr(*options, "--min-score", 0.6).records[0]["text"] == "rg"
    ocr("a.png", "-o", "a.jsonl")
    assert "min-score=0.5" in Path("a.jsonl").read_text()


def test_standard_input_and_output(ocr):
    def piped(*arguments):
        command = [sys.executable, "-m", "oarlock", "ocr", "-", "--engine", "reference", *arguments]
        data = Path(pages.save_pdf("a.pdf", "rg", "gb")).read_bytes()
        return subprocess.run(command, input=data, capture_output=True, check=True).stdout

    assert [json.loads(line)["input"] for line in piped("--json").splitlines()] == ["-", "-"]
    assert piped("-o", "-") == b"rg\n\fgb\n"
    document = pytest.importorskip("pypdfium2").PdfDocument(piped("-o", "-", "--format", "pdf"))
    assert [page.get_textpage().get_text_range().strip() for page in document] == ["rg", "gb"]


def test_a_folder_gives_an_output_for_each_input_and_resumes(ocr):
    scan("in/a.png", "rg"), scan("in/a.bmp", "gb"), scan("in/deep/b.png", "br")
    pages.save_pdf("in/c.pdf", "rb", "bg")
    arguments = "in", "-o", "out", "--format", "TXT"
    ocr(*arguments)
    wanted = {"a.png.txt": "rg\n", "a.bmp.txt": "gb\n", "deep/b.txt": "br\n", "c.txt": "rb\n\fbg\n"}

    def outputs():
        return {p.relative_to("out").as_posix(): p.read_text() for p in Path("out").rglob("*.txt")}

    assert outputs() == wanted
    Path("out/a.bmp.txt").write_text("corrected")
    Path("out/c.txt").unlink()
    scan("in/a.png", "gr"), scan("in/d.png", "bgr")
    ocr(*arguments, "--resume")
    assert outputs() == wanted | {"a.bmp.txt": "corrected", "a.png.txt": "gr\n", "d.txt": "bgr\n"}


@pytest.mark.parametrize(
    "arguments",
    [
        ["in/a.pdf", "-o", "in/a.pdf"],
        ["in/a.pdf", "-o", "in/../in/a.pdf"],
        ["in/a.pdf", "-o", "link.pdf"],
        ["in/a.pdf", "-o", "in"],
        ["in", "-o", "in"],
    ],
)
def test_an_output_never_replaces_its_input(ocr, arguments):
    os.mkdir("in")
    before = Path(pages.save_pdf("in/a.pdf", "rg")).read_bytes()
    os.link("in/a.pdf", "link.pdf")
    assert "is an input" in ocr(*arguments, status=1).err
    assert Path("in/a.pdf").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "a.docx"], "not as a.docx"),
        (["-o", "a.pdf", "--format", "md"], "does not fit"),
        (["--format", "docx"], "the formats are"),
        (["-o", "a.csv"], "give --tables"),
        (["--lang", "klingon"], "no published recognizer is known to read 'klingon'"),
        (["--lang", "ru+ar"], "reads all of ru+ar"),
        (["--lang", "de", "--recognizer", "x"], "--lang picks a recognizer"),
        (["--models", "huge"], "PP-OCRv6_tiny"),
        (["--min-score", 50], "from 0 to 1"),
        (["--detector", "PP-OCRv6_smal_det"], "Did you mean PP-OCRv6_small_det?"),
    ],
)
def test_refusals(ocr, arguments, message):
    assert message in ocr(scan("a.png", "rg"), *arguments, status=1).err


# As PaddleOCR 3.7 pairs languages with recognizers, at the mobile sizes.
@pytest.mark.parametrize(
    ("models", "lang", "detector", "recognizer"),
    [
        (None, None, "v6_small", "PP-OCRv6_small"),
        ("Tiny", "de", "v6_tiny", "PP-OCRv6_tiny"),
        ("tiny", "jpn", "v6_tiny", "PP-OCRv6_small"),  # The tiny one has no kana.
        ("pp-ocrv6_medium", "chi_tra+eng", "v6_medium", "PP-OCRv6_medium"),
        ("PP-OCRv5", None, "v5_mobile", "PP-OCRv5_mobile"),
        ("v5 server", "ch", "v5_server", "PP-OCRv5_server"),
        ("v5", "pt-BR", "v5_mobile", "latin_PP-OCRv5_mobile"),
        (None, "ru", "v6_small", "eslav_PP-OCRv5_mobile"),
        (None, "Bulgarian,en", "v6_small", "cyrillic_PP-OCRv5_mobile"),
        (None, "korean", "v6_small", "korean_PP-OCRv5_mobile"),
        (None, "kn", "v6_small", "ka_PP-OCRv3_mobile"),
        ("v3", "ar", "v3_mobile", "arabic_PP-OCRv3_mobile"),
    ],
)
def test_which_models_are_chosen(models, lang, detector, recognizer):
    wanted = [f"PP-OCR{detector}_det", CLASSIFIER, f"{recognizer}_rec"]
    assert choose_ocr_models(models, lang) == wanted
    assert set(wanted) <= published_tasks().keys()


def test_every_language_has_a_recognizer():
    for code in (code for codes in SCRIPTS.values() for code in codes):
        assert code in languages_of(choose_ocr_models(None, code)[-1])
    with pytest.raises(InputError, match="give kn"):  # Georgian's code, and PaddleOCR's for Kannada
        choose_ocr_models(None, "ka")


def test_models_that_are_given_need_no_download():
    assert choose_ocr_models(None, None, "det", "rec") == ["det", "rec"]
    assert choose_ocr_models(None, None, "det", "rec", "cls") == ["det", "cls", "rec"]


def test_the_list_of_models(oarlock):
    assert json.loads(oarlock("models", "th", "--json").out) == [
        {"name": "th_PP-OCRv5_mobile_rec", "task": "text recognition", "languages": ["th", "en"]}
    ]
    assert "SLANet_plus" in oarlock("models", "Table").out
    assert len(oarlock("models").out.splitlines()) == len(published_tasks()) > 250
    assert "no published model" in oarlock("models", "zzz", status=1).err
