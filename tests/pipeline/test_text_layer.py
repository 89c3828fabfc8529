"""Which of a PDF's own text `ocr` takes. pikepdf writes the files, and toys read the pixels."""

import io
import pickle

import numpy as np
import pytest
from PIL import Image

from oarlock import Pipeline
from pipeline import pages

pikepdf = pytest.importorskip("pikepdf")
pytest.importorskip("pypdfium2")
pytest.importorskip("cv2")
Name, Dictionary = pikepdf.Name, pikepdf.Dictionary

HELLO = "BT /F 12 Tf 20 200 Td (Hello, world) Tj ET "
SCAN = "q 320 0 0 128 0 0 cm /I Do Q "  # "bgr", on the lower half
COVER = "q 320 0 0 256 0 0 cm /I Do Q "
BLOCKS = "BT /B 20 Tf 20 150 Td (abcdef) Tj ET "  # looks like "rgbrgb"
COLORS = ["1 0 0", "0 1 0", "0 0 1"] * 2


def block_font(file, meaning):
    """Its glyphs are the toys' letters, and the file says that they are `meaning`."""
    glyphs = [f"2 0 d0 {color} rg 0 0 2 1 re f".encode() for color in COLORS]
    pairs = (f"<{97 + n:x}> <{c.encode('utf-16-be').hex()}>" for n, c in enumerate(meaning))
    to_unicode = f"begincmap {len(meaning)} beginbfchar {' '.join(pairs)} endbfchar endcmap"
    return Dictionary(
        Type=Name.Font,
        Subtype=Name.Type3,
        FontBBox=[0, 0, 2, 1],
        FontMatrix=[1, 0, 0, 1, 0, 0],
        CharProcs={f"/g{n}": file.make_stream(glyph) for n, glyph in enumerate(glyphs)},
        Encoding={"/Differences": [97, *(Name(f"/g{n}") for n in range(6))]},
        FirstChar=97,
        LastChar=102,
        Widths=[2] * 6,
        ToUnicode=file.make_stream(to_unicode.encode()),
    )


def pdf(content, meaning="rgbrgb", **entries):
    file = pikepdf.new()
    page = file.add_blank_page(page_size=pages.SIZE)
    scan = pages.drawn(pages.stacked("bgr"), (320, 128))
    image = {"Width": 320, "Height": 128, "BitsPerComponent": 8, "ColorSpace": Name.DeviceRGB}
    helvetica = {"/Subtype": Name.Type1, "/BaseFont": Name.Helvetica}
    page.Resources = Dictionary(
        Font={"/F": helvetica, "/B": block_font(file, meaning)},
        XObject={"/I": file.make_stream(scan.tobytes(), Subtype=Name.Image, **image)},
        ExtGState={"/Clear": {"/ca": 0}},
    )
    page.Contents = file.make_stream(content.encode("latin-1"))
    for key, value in entries.items():
        page.obj[f"/{key}"] = value
    file.save(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    detector, recognizer = pages.reader(tmp_path_factory.mktemp("models"))
    return {"detector": detector, "recognizer": recognizer, "engine": "reference", "dpi": 144}


@pytest.fixture(scope="module")
def read(models):
    ocr = Pipeline.ocr(**models, words=True)
    return lambda data: [(line["text"], line.get("source")) for line in ocr(data)["lines"]]


def test_type_is_taken_from_the_file_with_its_places(models):
    (line,) = Pipeline.ocr(**models, words=True)(pdf(HELLO))["lines"]
    assert (line["text"], line["score"], line["source"]) == ("Hello, world", 1, "text layer")
    assert [word["text"] for word in line["words"]] == ["Hello,", "world"]
    # By Helvetica's published widths, "Hello," is 2.556 em, a space 0.278 and "world" 2.389.
    edges = [[word["corners"][k][0] for k in (0, 1)] for word in line["words"]]
    np.testing.assert_allclose(edges, 40 + 24 * np.array([[0, 2.556], [2.834, 5.223]]), atol=1)
    (_, top), _, (_, bottom), _ = line["corners"]
    assert 112 - 24 <= top < 112 - 16 and 112 < bottom < 112 + 8


def test_only_the_rest_is_recognized(read):
    assert read(pdf(HELLO + SCAN)) == [("Hello, world", "text layer"), ("bgr", None)]


def test_the_pixels_are_read_by_run_and_when_it_is_turned_off(models):
    data, first, then = pdf(BLOCKS), models["detector"], models["recognizer"]
    assert "source" in Pipeline.ocr(**models)(data)["lines"][0]
    for ocr in Pipeline.ocr(**models, text_layer=False), Pipeline(first, then, engine="reference"):
        (line,) = ocr(data)["lines"]
        assert line["text"] == "rgbrgb" and "source" not in line


@pytest.mark.parametrize(
    "content",
    [
        f"{SCAN} 3 Tr {HELLO}",
        HELLO + COVER,
        f"1 g {HELLO} {SCAN}",
        f"q /Clear gs {HELLO} Q {SCAN}",
        f"q 0 0 5 5 re W n {HELLO} Q {SCAN}",
        f"q 1 0 0 1 400 0 cm {HELLO} Q {SCAN}",
        f"{HELLO} 1 g 10 190 200 30 re f {SCAN}",
    ],
    ids=["an earlier OCR", "under the scan", "white", "clear", "clipped", "off", "painted over"],
)
def test_text_that_cannot_be_seen_is_left_out(read, content):
    assert read(pdf(content)) == [("bgr", None)]


def test_a_word_under_a_black_bar_does_not_leak(read):
    lines = read(pdf(f"{HELLO} 53 196 32 15 re f"))
    assert [text for text, source in lines if source] == ["Hello,"]


def test_white_type_on_a_dark_ground_is_seen(read):
    assert ("Hello, world", "text layer") in read(pdf(f"10 190 200 30 re f 1 g {HELLO}"))


@pytest.mark.parametrize(
    "meaning",
    ["\ue000\ue001\ue002\ue000\ue001\ue002", "rg\x01rgb", "bbb.,g", "ЖЩЮЯБД"],
    ids=["private use", "a control", "other letters", "another script"],
)
def test_a_font_with_a_broken_encoding_is_recognized(read, meaning):
    assert read(pdf(HELLO + BLOCKS, meaning)) == [("Hello, world", "text layer"), ("rgbrgb", None)]


def test_a_font_that_passes_its_check_is_trusted(read):
    assert read(pdf(BLOCKS, "rgbRGB")) == [("rgbRGB", "text layer")]


@pytest.mark.parametrize("turn", [0, 90, 180, 270])
def test_columns_are_read_in_order_on_a_page_that_lies_any_way(models, turn):
    rows = [f"{side} line number {n} of a column of prose" for side in "AB" for n in range(5)]
    content = "".join(  # row by row, as some programs write them
        f"BT /F 8 Tf {20 + 150 * (n // 5)} {200 - 10 * (n % 5)} Td ({rows[n]}) Tj ET "
        for n in sorted(range(10), key=lambda n: n % 5)
    )
    assert Pipeline.ocr(**models)(pdf(content, Rotate=turn))["text"] == "\n".join(rows)


def test_an_accent_that_is_drawn_apart_joins_its_letter(read):
    content = "BT /F 12 Tf 20 200 Td [(caf) -111 (\xc2) 444 (e au lait)] TJ ET"  # Adobe's acute
    assert read(pdf(content)) == [("café au lait", "text layer")]


def narrow_type(meanings, codes):
    """In a Type 3 font whose glyphs are much narrower than their advances, and of two heights."""
    file = pikepdf.new()
    font = block_font(file, meanings)
    for n in range(6):
        shape = f"0.2 0 0.1 {0.7 if n % 2 else 0.2}"
        font.CharProcs[f"/g{n}"] = file.make_stream(f"0.5 0 d0 {shape} re f".encode())
    font.Widths = [0.5] * 6
    page = file.add_blank_page(page_size=pages.SIZE)
    page.Resources = Dictionary(Font={"/B": font})
    page.Contents = file.make_stream(f"BT /B 20 Tf 20 150 Td [{codes}] TJ ET".encode())
    file.save(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("meanings", "codes", "text"),
    [
        ("il.1,t", "(abc) -500 (ddef)", "il. 11,t"),
        ("אבגדהו", "(fed) -500 (cba)", "אבג דהו"),
        (["ب", "لا", "ع", "م", "1", "2"], "(ef) -500 (dcba)", "بلاعم 12"),
    ],
)
def test_spaces_and_order_come_from_the_advances(read, meanings, codes, text):
    assert read(narrow_type(meanings, codes)) == [(text, "text layer")]


def test_a_cluster_and_a_pickle_give_the_same(models, cluster):
    ocr, data = Pipeline.ocr(**models), pdf(HELLO + SCAN)
    (remote,) = ocr.map([data], scheduler=cluster.scheduler_address)
    assert remote == pickle.loads(pickle.dumps(ocr))(data) == ocr(data)
    assert remote["text"] == "Hello, world\nbgr"


def test_a_blank_image_has_no_text(models):
    assert Pipeline.ocr(**models)(Image.new("RGB", (64, 64), "white"))["lines"] == []
