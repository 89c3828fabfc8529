"""No text is lost to the size of the page, of the line or of the model's input."""

import numpy as np
import onnx
import pytest
from PIL import Image

from oarlock import OarlockError, Pipeline, load
from oarlock.pipeline.tasks.ocr import tiles
from oarlock.pipeline.tasks.stages import Predictors
from pipeline import pages, toys

pytest.importorskip("cv2")


def lettered(size, lines, letter=8, height=12):
    """Small letters are tall and short by turns, since a plain bar is taken for a rule."""
    page = np.full((size[1], size[0], 3), 255, np.uint8)
    for text, left, top in lines:
        for number, name in enumerate(text):
            start = left + number * letter
            inset = height // 4 * (number % 2) * (height < 16)
            page[top + inset : top + height - inset, start : start + letter] = pages.COLORS[name]
    return page


@pytest.fixture
def reader(tmp_path):
    detector, recognizer = pages.reader(tmp_path)
    return lambda **options: Pipeline(detector, recognizer, engine="reference", **options)


@pytest.fixture
def input_shapes(monkeypatch):
    shapes, run = [], Predictors.run

    def noting(self, stage, inputs):
        shapes.append((stage.per_line, *inputs["x"].shape[2:]))
        return run(self, stage, inputs)

    monkeypatch.setattr(Predictors, "run", noting)
    return shapes


@pytest.mark.parametrize("size", [(400, 12_000), (12_000, 400), (4000, 3000), (200, 34_000)])
def test_small_text_on_a_large_page_is_found_where_it_is(reader, size):
    texts = ["rgbrgbrg", "gbgbrbrb", "brgrgbgr"]
    lines = [
        (t, (size[0] - 90) * n // 2 + 10, (size[1] - 50) * n // 2 + 20) for n, t in enumerate(texts)
    ]
    found = reader()(lettered(size, lines))["lines"]
    assert [line["text"] for line in found] == texts
    middles = [np.mean(line["corners"], axis=0) for line in found]
    assert np.allclose(middles, [(left + 32, top + 6) for _, left, top in lines], atol=3)


def test_large_text_does_not_hide_small_text(reader):
    page = lettered((4000, 3000), [("rgbrgbrg", 3000, 2500)])
    page[100:300, 100:1300] = lettered((1200, 200), [("bgr", 0, 0)], 400, 200)
    assert reader()(page)["text"] == "bgr\nrgbrgbrg"


def test_a_tiny_crop_is_enlarged(reader):
    assert reader()(lettered((30, 7), [("rgbrgb", 3, 2)], 4, 3))["text"] == "rgbrgb"


@pytest.mark.filterwarnings("ignore:.*few characters")
def test_lines_across_seams_are_found_once_and_whole(reader, input_shapes):
    lines = [("rgb" * 140, 10, 10 + 30 * row) for row in range(40)]
    record = reader()(lettered((3400, 1220), lines, height=8))
    assert [line["text"] for line in record["lines"]] == ["rgb" * 140] * 40
    areas = [height * width for per_line, height, width in input_shapes if not per_line]
    assert len(areas) > 4 and max(areas) < 1_300_000


@pytest.mark.parametrize(("size", "fixed"), [((2500, 1700), None), ((333, 500), (96, 160))])
def test_the_stitched_map_is_that_of_the_whole_image(size, fixed):
    image = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)

    def detect(tile):
        assert tile.shape[:2] == fixed if fixed else not np.remainder(tile.shape[:2], 32).any()
        return tile[..., 1]

    assert np.array_equal(tiles.stitched_map(image, detect, fixed), image[..., 1])


def test_a_page_may_have_any_number_of_lines(tmp_path):
    cells = [("r", 8 + 20 * x, 8 + 20 * y) for y in range(35) for x in range(35)]
    detector = Pipeline(toys.ink_detector(tmp_path / "det"), task="text-boxes", engine="reference")
    assert len(detector(lettered((704, 704), cells, 8, 8))["lines"]) == 35 * 35


def random_letters(count):
    """No two neighbors are alike, since the toy recognizer would merge them."""
    return "".join("rgb"[n % 3] for n in np.random.default_rng(0).integers(1, 3, count).cumsum())


def test_a_long_line_is_not_crushed(tmp_path, input_shapes):
    text = random_letters(4000)
    recognizer = Pipeline(pages.reader(tmp_path)[1], engine="reference")
    assert recognizer(lettered((8000, 48), [(text, 0, 0)], 2, 48))["text"] == text
    assert max(width for *_, width in input_shapes) <= 3200


def fixed(folder, dims):
    """The model as an ONNX file that takes only these dims."""
    load(folder).save(path := folder / "fixed" / "model.onnx")
    model = onnx.load(path)
    for dim, size in zip(model.graph.input[0].type.tensor_type.shape.dim, dims):
        dim.dim_value = size
    onnx.save(model, path)
    (path.parent / "inference.yml").unlink(missing_ok=True)
    return path


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("size", [(150, 60), (900, 700)])
def test_models_of_one_input_size_read_any_page(tmp_path, batch, size):
    detector, recognizer = pages.reader(tmp_path)
    models = fixed(detector, (batch, 3, 160, 192)), fixed(recognizer, (batch, 3, 48, 200))
    lines = [(random_letters(size[0] // 9), 5, 5), ("gbr", 40, size[1] - 20)]
    read = Pipeline(*models, labels=list("bgr"), engine="reference")
    assert read(lettered(size, lines))["text"].split() == [text for text, *_ in lines]


def boxes(tmp_path, level, yml=None, **options):
    """Those around a patch of 80 by 20 at (20, 40), whose probability is `level`."""
    ops = [toys.reduce("reduce_min", "x", "map", [1], True)]
    steps = "[DetResizeForTest: , NormalizeImage: {mean: 0, std: 1}, ToCHWImage: ]"
    yml = (
        f"PreProcess: {{transform_ops: {steps}}}\nPostProcess: {{name: DBPostProcess, {yml or ''}}}"
    )
    folder = tmp_path / str(len(list(tmp_path.iterdir())))
    model = toys.save_model(folder, {"x": toys.IMAGE}, ops, {"map": [-1, 1, -1, -1]}, yml)
    page = Image.new("RGB", (960, 128))
    page.paste((round(255 * level),) * 3, (20, 40, 100, 60))
    return [
        line["corners"] for line in Pipeline(model, engine="reference", **options)(page)["lines"]
    ]


def test_the_thresholds_are_options(tmp_path):
    assert boxes(tmp_path, 0.8, unclip_ratio=0) == [[[20, 40], [99, 40], [99, 59], [20, 59]]]
    assert boxes(tmp_path, 0.8, pixel_threshold=0.85) == []
    assert boxes(tmp_path, 0.8, threshold=0.85) == []
    for keyword, value in [("pixel_threshold", 1), ("unclip_ratio", -1), ("unclip_ratio", np.nan)]:
        with pytest.raises(OarlockError, match=keyword.replace("_", ".")):
            boxes(tmp_path, 0.8, **{keyword: value})


def test_keep_size_takes_the_thresholds_of_paddleocr(tmp_path):
    own = "thresh: 0.2, box_thresh: 0.4, unclip_ratio: 0"
    assert (
        len(boxes(tmp_path, 0.5, own))
        == len(boxes(tmp_path, 0.5, own, keep_size=True, threshold=0.4))
        == 1
    )
    assert boxes(tmp_path, 0.5, own, keep_size=True) == []
    # A core of 79 by 19 grows by 1.5 * 79 * 19 / 196 = 11.49 on each side.
    assert boxes(tmp_path, 0.8, own, keep_size=True) == [[[9, 29], [110, 29], [110, 70], [9, 70]]]


@pytest.mark.filterwarnings("ignore:.*run up or down")
@pytest.mark.parametrize("degrees", [-4, 0, 4])
def test_leaning_vertical_lines_are_read_downward_from_the_right(reader, degrees):
    texts = ["rgb" * 8, "gbr" * 8, "brg" * 8]
    lines = [(text, 40, 60 + 60 * row) for row, text in enumerate(texts)]
    page = Image.fromarray(lettered((660, 260), lines, 24, 16))
    page = page.rotate(degrees - 90, expand=True, fillcolor="white")
    assert reader()(page)["text"].split() == texts


def test_figures_that_are_detected_as_one_vertical_line_are_read_row_by_row(tmp_path):
    models = pages.reader(tmp_path, letters="123")
    page = lettered((320, 160), [("rgbrgbrgbrgbrgb", 20, 20)], 16, 16)
    page[60:140, 40:56] = 250, 250, 100  # which the detector marks, but which is no ink
    for row, text in enumerate(["rg", "gb", "br"]):
        page[60 + 34 * row : 72 + 34 * row, 40:56] = lettered((16, 12), [(text, 0, 0)])
    assert Pipeline(*models, engine="reference")(page)["text"].split()[1:] == ["32", "21", "13"]
