"""Each family's images are prepared, and its outputs decoded, as PaddleX 3.7.2 does it."""

import numpy as np
import pytest
from PIL import Image

from oarlock import load
from oarlock.pipeline.configuration.overrides import choose_configuration, task_of
from oarlock.pipeline.options import PipelineOptions
from oarlock.pipeline.postprocessing.geometry import box_corners
from oarlock.pipeline.postprocessing.table import with_text
from pipeline.families import RECORDED, cv2, lay_out, recordings, trained

FAMILIES = sorted({path.stem.split("@")[0] for path in RECORDED.glob("*.npz")})
TASKS = {"layout_masks": "layout", "slanet_plus": "table", "centernet": "objects"}
TASKS |= {"layout_unordered": "objects", "refined_layout": "layout", "refined_objects": "objects"}
SCORE = 6e-6  # scores have five decimals


def each(*families):
    return pytest.mark.parametrize(
        ("family", "case"),
        [
            pytest.param(family, case, id=f"{family}-{number}")
            for family in families
            for number, case in enumerate(recordings(family))
        ],
    )


@pytest.fixture
def record(oarlock, case):
    return oarlock("run", *lay_out(case), "--json", "--engine", "reference").records[0]


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image)


def on_image(mask, case):
    return cv2.resize(mask, case["picture"].shape[1::-1], interpolation=cv2.INTER_NEAREST)


@each(*FAMILIES)
def test_preparing(oarlock, family, case):
    model = load(lay_out(case)[0])
    configuration = choose_configuration(model, PipelineOptions())
    assert task_of(configuration.postprocessor) == TASKS.get(family, family)
    fed = configuration.feed(
        configuration.preprocess(case["picture"]), [info.name for info in model.inputs]
    )
    for (name, got), wanted in zip(fed.items(), case["inputs"], strict=True):
        if name != "image" and "keep_res: false" in case["yml"]:
            continue  # PaddleX does not tell the model that it scaled the image
        assert got.shape == wanted.shape
        # Builds of OpenCV round cubic resizing differently, by one level.
        tolerance = 1.001 / 255 if "interp: 2" in case["yml"] and name == "image" else 2e-6
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance, err_msg=name)


@each(*(family for family in FAMILIES if TASKS.get(family, family) in ("layout", "objects")))
def test_boxes(family, case, record):
    for got, wanted in zip(record["objects"], case["result"]["boxes"], strict=True):
        assert (got["id"], got["label"]) == (wanted["cls_id"], wanted["label"])
        assert got["score"] == pytest.approx(wanted["score"], abs=SCORE)
        assert got["box"] == pytest.approx(wanted["coordinate"], abs=0.006)
        assert got.get("order") == wanted.get("order")
        outlines = got.get("outline", []), wanted.get("polygon_points", [])
        np.testing.assert_allclose(*outlines, rtol=0, atol=0.006)


@each("table", "slanet_plus")
def test_tables(family, case, record):
    wanted = case["result"]
    assert record["html"] == "".join(wanted["structure"])
    assert record["score"] == pytest.approx(wanted["structure_score"], abs=SCORE)
    corners = np.reshape(wanted["bbox"], (-1, 4, 2)).clip(0, case["picture"].shape[1::-1])
    assert [cell["corners"] for cell in record["cells"]] == corners.tolist()
    lines = [{"corners": box_corners(box), "text": text} for box, text in case["lines"]]
    assert with_text(record, lines)["html"] == wanted["html"]


@pytest.mark.parametrize("has_file", [True, False])
@each("slanet_plus")
def test_the_trained_table_model(oarlock, family, case, has_file):
    model, image = lay_out(case, yml=case["yml"] if has_file else None)
    (model / "inference.onnx").unlink()
    for file in trained("slanet_plus").glob("inference.*"):
        (model / file.name).write_bytes(file.read_bytes())
    (record,) = oarlock("run", model, image, "--json").records
    assert record["html"] == "".join(case["result"]["structure"])
    # Corners are cut to whole pixels, so the last bit of a float can move one.
    corners = [np.ravel(cell["corners"]) for cell in record["cells"]]
    np.testing.assert_allclose(corners, case["result"]["bbox"], rtol=0, atol=1)


@each("formula")
def test_formulas(family, case, record):
    assert record["latex"] == case["result"]["rec_formula"]


@each("unwarping")
def test_unwarping(family, case, record):
    np.testing.assert_array_equal(pixels(record["picture"]), case["result"]["doctr_img"])


@each("seals")
def test_seals(family, case, record):
    wanted = zip(case["result"]["dt_polys"], case["result"]["dt_scores"])
    wanted = sorted(wanted, key=lambda line: line[0][:, 1].min())  # as PaddleX's pipeline does
    for got, (outline, score) in zip(record["lines"], wanted, strict=True):
        assert got["outline"] == outline.tolist()
        assert got["score"] == pytest.approx(score, abs=SCORE)


@each("keypoints")
def test_keypoints(family, case, record):
    (wanted,) = case["result"]["kpts"]
    points, scores = ([found[key] for found in record["keypoints"]] for key in ("point", "score"))
    np.testing.assert_allclose(points, wanted["keypoints"][:, :2], rtol=0, atol=0.006)
    np.testing.assert_allclose(scores, wanted["keypoints"][:, 2], rtol=0, atol=SCORE)
    assert record["score"] == pytest.approx(wanted["kpt_score"], abs=SCORE)


@each("instances")
def test_instances(family, case, record):
    wanted = zip(case["result"]["boxes"], case["result"]["masks"])
    wanted = sorted(wanted, key=lambda found: -found[0]["score"])
    assert ("mask" in record) == bool(wanted)
    free = np.ones(case["picture"].shape[:2], bool)
    for number, (got, (found, mask)) in enumerate(zip(record["objects"], wanted, strict=True), 1):
        assert (got["id"], got["label"]) == (found["class_id"], found["label"])
        assert got["score"] == pytest.approx(found["score"], abs=SCORE)
        left, top, width, height = cv2.boundingRect(mask)
        assert got["box"] == [left, top, left + width, top + height]
        np.testing.assert_array_equal(pixels(record["mask"]) == number, free & (mask > 0))
        free &= mask == 0


@each("anomalies")
def test_anomalies(family, case, record):
    wanted = on_image(case["result"]["pred"][0] // 255, case)
    np.testing.assert_array_equal(pixels(record["mask"]), wanted)
    assert (record["score"], record["share"]) == pytest.approx((0.5, wanted.mean()), abs=SCORE)


@each("features")
def test_features(family, case, record):
    np.testing.assert_allclose([record["vector"]], case["result"]["feature"], rtol=0, atol=1e-7)
