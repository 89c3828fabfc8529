"""Docling's PDF pipeline and command with the plugin, without PyTorch.

So a layout engine that needs no model stands in for docling's, and tables are off.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import ClassVar

import pytest
from docling.datamodel.base_models import Cluster, InputFormat, LayoutPrediction
from docling.datamodel.pipeline_options import BaseLayoutOptions, OcrMode, PdfPipelineOptions
from docling.document_converter import DocumentConverter, PdfFormatOption
from docling.models.base_layout_model import BaseLayoutModel
from docling.models.factories import get_ocr_factory
from docling.models.plugins import defaults
from docling.models.stages.table_structure.table_structure_model import TableStructureModel
from docling_core.types.doc import BoundingBox, DocItemLabel
from pydantic import ValidationError
from typer.testing import CliRunner

import oarlock
from oarlock.plugins.docling import OarlockOcrOptions
from pipeline import pages
from plugins import tally

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # docling's own
LINES = [("rgb", 60, 50), ("bg", 140, 150)]


class GivenLayoutOptions(BaseLayoutOptions):
    kind: ClassVar[str] = "given"
    boxes: tuple[tuple[int, int, int, int], ...] = ((40, 30, 200, 90), (120, 130, 240, 190))


class GivenLayout(BaseLayoutModel):
    def __init__(self, options, **_):
        self.boxes = [BoundingBox.from_tuple(box, "TOPLEFT") for box in options.boxes]

    @classmethod
    def get_options_type(cls):
        return GivenLayoutOptions

    def predict_layout(self, conv_res, pages):
        def clusters():
            for number, box in enumerate(self.boxes):
                yield Cluster(id=number, label=DocItemLabel.TEXT, bbox=box)

        return [LayoutPrediction(clusters=list(clusters())) for _ in pages]


@pytest.fixture(autouse=True)
def _without_pytorch(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for hook, engine in (
        ("layout_engines", GivenLayout),
        ("table_structure_engines", TableStructureModel),
    ):
        monkeypatch.setattr(defaults, hook, lambda hook=hook, engine=engine: {hook: [engine]})


@pytest.fixture
def models(tmp_path):
    return dict(zip(("detector", "recognizer"), pages.reader(tmp_path)))


def convert(ocr_options, *sheets, layout=None, **more):
    if sheets:
        Path("in.pdf").write_bytes(pages.pdf(*sheets))
    options = PdfPipelineOptions(
        allow_external_plugins=True,
        ocr_options=ocr_options,
        layout_options=layout or GivenLayoutOptions(),
        do_table_structure=False,
        generate_parsed_pages=True,
        **more,
    )
    formats = {InputFormat.PDF: PdfFormatOption(pipeline_options=options)}
    return DocumentConverter(format_options=formats).convert("in.pdf")


def texts(result):
    return [(item.prov[0].page_no, item.text) for item in result.document.texts]


@pytest.mark.parametrize("mode", [OcrMode.DEFAULT, OcrMode.FULL_PAGE])
@pytest.mark.parametrize("scale", [1, 3])
def test_lines_become_cells_at_their_places_in_points(models, mode, scale):
    options = OarlockOcrOptions(mode=mode, scale=scale, **models)
    result = convert(options, pages.pdf_page(LINES), pages.pdf_page([]))
    assert texts(result) == [(1, "rgb"), (1, "bg")]
    for cell, (text, left, top) in zip(result.pages[0].cells, LINES, strict=True):
        middle = left + len(text) * pages.LETTER / 2, top + pages.HEIGHT / 2
        assert cell.rect.centre == pytest.approx(middle, abs=1.5)
        assert (cell.text, cell.from_ocr, cell.rect.angle_360) == (text, True, 0)
        assert cell.rect.r_y0 > cell.rect.r_y3  # the first corner is at the bottom
    assert result.confidence.pages[1].ocr_score > 0.9


def test_only_the_regions_that_docling_chooses_are_read(models):
    layout = GivenLayoutOptions(boxes=[(120, 130, 240, 190)])
    result = convert(OarlockOcrOptions(**models), pages.pdf_page(LINES), layout=layout)
    assert texts(result) == [(1, "bg")]


@pytest.mark.parametrize("angle", [90, 180, 270])
def test_cells_of_a_turned_scan_have_its_angle(tmp_path, angle):
    options = OarlockOcrOptions(mode=OcrMode.FULL_PAGE, scale=1, **tally.models(tmp_path))
    tally.drawn([9, 7]).rotate(-angle, expand=True).save("in.pdf", quality=100)
    cells = convert(options).pages[0].cells
    assert [cell.text for cell in cells] == ["x" * 9, "x" * 7]
    assert {cell.rect.angle_360 for cell in cells} == {360 - angle}  # counterclockwise


def test_with_ocr_off_no_model_is_loaded():
    options = OarlockOcrOptions(detector="./absent", recognizer="./absent")
    assert not any(text for _, text in texts(convert(options, pages.pdf_page(LINES), do_ocr=False)))
    with pytest.raises(oarlock.OarlockError, match="absent"):
        convert(options, pages.pdf_page(LINES))


@pytest.mark.parametrize(
    ("options", "recognizer"),
    [
        ({}, "PP-OCRv6_small_rec"),
        ({"lang": ["iso:zh-TW", "iso:de-AT", "fra"], "models": "tiny"}, "PP-OCRv6_tiny_rec"),
        ({"lang": ["iso:en", "iso:ru"]}, "eslav_PP-OCRv5_mobile_rec"),
        ({"lang": ["iso:sr"]}, "cyrillic_PP-OCRv5_mobile_rec"),
        ({"lang": ["iso:sr-Latn"]}, "PP-OCRv6_small_rec"),
    ],
)
def test_languages_pick_the_recognizer(monkeypatch, options, recognizer):
    given = []
    monkeypatch.setattr(oarlock.Pipeline, "__init__", lambda _, *models, **__: given.extend(models))
    convert(OarlockOcrOptions(**options), pages.pdf_page([]), layout=GivenLayoutOptions(boxes=[]))
    assert given[-1] == recognizer


@pytest.mark.parametrize("lang", ["iso:he", "iso:az-Cyrl", "klingon"])
def test_a_language_without_a_recognizer_is_refused(lang):
    with pytest.raises(oarlock.OarlockError, match=lang.removeprefix("iso:")):
        convert(OarlockOcrOptions(lang=[lang]), pages.pdf_page(LINES))


def test_a_misspelled_option_is_refused():
    with pytest.raises(ValidationError, match="recogniser"):
        OarlockOcrOptions(recogniser="rec")


def test_the_command_takes_the_engine_and_its_options(models):
    from docling.cli.main import app  # It lists the engines as it is imported.

    Path("in.pdf").write_bytes(pages.pdf(pages.pdf_page(LINES)))
    command = "docling convert --allow-external-plugins --ocr-engine oarlock in.pdf"
    _, *words = command.split()
    words += ["--layout-engine=given", "--no-tables", "--to=json"]
    words += [f"--ocr-option={role}={path}" for role, path in models.items()]
    done = CliRunner().invoke(app, words)
    assert done.exit_code == 0, done.output
    document = json.loads(Path("in.json").read_text())
    assert [item["text"] for item in document["texts"]] == ["rgb", "bg"]


EXAMPLE = """
from docling.datamodel.pipeline_options import PdfPipelineOptions
from oarlock.plugins.docling import OarlockOcrOptions

options = PdfPipelineOptions(allow_external_plugins=True, ocr_options=OarlockOcrOptions())
"""


def test_the_manuals_options_select_the_plugin():
    exec(EXAMPLE, names := {})
    options = names["options"]
    engines = get_ocr_factory(options.allow_external_plugins).classes
    assert engines[type(options.ocr_options)].__name__ == "OarlockOcrModel"


def test_docling_imports_nothing_of_oarlock_unless_plugins_are_allowed():
    script = """
import sys
from docling.models.factories import get_ocr_factory
print("oarlock" in get_ocr_factory().registered_kind, "oarlock" in sys.modules)
get_ocr_factory(allow_external_plugins=True)
print("oarlock.pipeline" in sys.modules, "llvmlite" in sys.modules)"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert said.split() == ["False"] * 4
