"""`oarlock ocr` with the trained PP-OCRv6, as a new user meets it: from a hub, then offline.

It needs rapidocr 3.10.0's models, and the Debian packages that .ci/steps/ocr.sh installs.
"""

import io
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pikepdf
import pytest
from PIL import Image, ImageDraw, ImageFont

from formats import mock_hub
from oarlock import Pipeline

FOLDER = distribution("rapidocr").locate_file("rapidocr/models")
FILES = {
    "PP-OCRv6_small_det": FOLDER / "PP-OCRv6_det_small.onnx",
    "PP-LCNet_x0_25_textline_ori": FOLDER / "ch_ppocr_mobile_v2.0_cls_mobile.onnx",
    "PP-OCRv6_small_rec": FOLDER / "PP-OCRv6_rec_small.onnx",
}
MODELS = dict(zip(("detector", "classifier", "recognizer"), FILES.values()))
NOTICE = Path(__file__).parents[2] / "examples" / "notice.png"
TEXT = """\
Spring regatta, 14 March
Eights launch from the upper
slip at 08:30, and the fours
follow them at 09:15. Entry
costs $12 a seat.
High tide is at 10:42, so all
crews must keep well to the
left of buoy 7 on the way
down to the start.
"""


@pytest.fixture(scope="module")
def ocr():
    return Pipeline.ocr(**MODELS)


def test_a_scan_becomes_searchable_and_then_does_so_offline(tmp_path):
    Image.open(NOTICE).convert("RGB").save(tmp_path / "scan.pdf", resolution=150)

    def run(*command, **options):
        return subprocess.check_output(command, cwd=tmp_path, encoding="utf-8", **options)

    repositories = {
        f"PaddlePaddle/{n}": {"inference.onnx": f.read_bytes()} for n, f in FILES.items()
    }
    command = sys.executable, "-m", "oarlock", "ocr"
    with mock_hub.serving(repositories) as hub:
        settings = mock_hub.environment(hub.server_port, tmp_path / "home")
        run(*command, "scan.pdf", "-o", "online.pdf", env=settings)
    run(*command, "scan.pdf", "-o", "offline.pdf", env=settings)
    for name in "online.pdf", "offline.pdf":
        assert run("pdftotext", "-raw", name, "-").split() == TEXT.split()
        run("qpdf", "--check", name)
    assert run(*command, NOTICE, env=settings) == TEXT  # as the README has it


@pytest.mark.parametrize(("shift", "source"), [(0, "text layer"), (3, None)])
def test_a_font_whose_letters_are_shifted_is_found_out(ocr, shift, source):
    file, text = pikepdf.new(), "quarterly figures improve"
    mapping = f"begincmap 1 beginbfrange <61> <7a> <{0x61 + shift:04x}> endbfrange endcmap"
    font = {"/Subtype": pikepdf.Name.Type1, "/BaseFont": pikepdf.Name("/Times-Roman")}
    page = file.add_blank_page(page_size=(300, 100))
    page.Resources = {"/Font": {"/F": font | {"/ToUnicode": file.make_stream(mapping.encode())}}}
    page.Contents = file.make_stream(f"BT /F 12 Tf 20 50 Td ({text}) Tj ET".encode())
    file.save(buffer := io.BytesIO())
    (line,) = ocr(buffer.getvalue())["lines"]
    assert (line["text"], line.get("source")) == (text, source)


@pytest.mark.parametrize("is_vertical", [True, False])
def test_vertical_writing_is_no_page_on_its_side(ocr, is_vertical):
    lines = "今天天气很好我们去公园散步", "研究人员发现土壤的湿度很高", "请在五日之前支付本月的租金"
    font, page = (
        ImageFont.truetype("NotoSansCJK-Regular.ttc", 30, 2),
        Image.new("L", (520, 520), 255),
    )
    for number, line in enumerate(lines):
        for place, character in enumerate(line):
            along, across = 40 + 32 * place, 60 + 55 * number
            point = (460 - across, along) if is_vertical else (along, across)
            ImageDraw.Draw(page).text(point, character, 0, font)
    record = ocr(page if is_vertical else page.rotate(-90))
    assert (record["angle"], record["text"]) == (0 if is_vertical else 90, "\n".join(lines))


def test_fast_reads_latin_numbers_and_dense_chinese_as_they_were_drawn():
    lines = [
        "All bookkeeping committees will meet in Mississippi",
        "Account 1000011 paid 3,388.00 on 11/11/2011 at 00:11",
        "警察局的藏书馆里摆满了鹰和蝴蝶的雕像",
    ]
    font, page = (
        ImageFont.truetype("NotoSansCJK-Regular.ttc", 26, 2),
        Image.new("L", (800, 240), 255),
    )
    for number, line in enumerate(lines):
        ImageDraw.Draw(page).text((30, 30 + 60 * number), line, 0, font)
    fast = Pipeline.ocr(**MODELS, fast=True)
    assert fast(page)["text"].splitlines() == lines
    assert fast(NOTICE)["text"] == TEXT.strip()


# In larger monospaced type the detector itself gives such words a box each.
@pytest.mark.parametrize(("face", "size"), [("Serif", 22), ("Serif", 26), ("Mono", 22)])
def test_spaces_that_line_up_are_no_gutter(ocr, face, size):
    lines = [f"Row {number} has words of the running text in it" for number in range(2, 10)]
    font = ImageFont.truetype(f"Liberation{face}-Regular.ttf", size)
    page = Image.new("L", (900, 400))
    for number, line in enumerate(lines):
        ImageDraw.Draw(page).text((30, 30 + 1.4 * size * number), line, 255, font)
    assert ocr(page)["text"].splitlines() == lines
