"""The `infer_cfg.yml` of PaddleDetection's static graphs. Expected values are derived by hand."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from oarlock import Pipeline
from pipeline import toys
from pipeline.families import replaying

LEVELS = "{type: Normalize, is_channel_first: false, is_scale: false, mean: [1, 2, 3], std: [1]}"
PERMUTE = "{type: Permute, channel_first: true, to_bgr: false}"
TO_BGR = PERMUTE.replace("false", "true")
SQUARE = "{type: Resize, target_size: 8, max_size: 0, interp: 1, use_cv2: true, resize_box: false}"
FIT = "{type: Resize, target_size: 20, max_size: 50, interp: 1, use_cv2: true}"
STRIDE = "{type: PadStride, stride: 32}"
IMAGE = Image.new("RGB", (71, 40), (10, 20, 30))

pytestmark = pytest.mark.usefixtures("oarlock")  # for its empty folder


def described(arch, *steps, labels="[cat, dog]", more="with_background: false"):
    return f"arch: {arch}\nPreprocess: [{', '.join(steps)}]\nlabel_list: {labels}\n{more}"


def fed(yml, image=IMAGE, **widths):
    """What a model with these inputs beside its image is given."""
    inputs = {"image": toys.IMAGE} | {name: [-1, width] for name, width in widths.items()}
    model = toys.save_model(Path("m"), inputs, [], inputs, yml, "infer_cfg.yml")
    outputs = Pipeline(model, raw=True, engine="reference")(image)["outputs"]
    return {name: np.array(x[0]) for name, x in outputs.items()}


def detector(yml, *outputs, **widths):
    outputs = [x if isinstance(x, np.ndarray) else np.float32(x) for x in outputs]
    return replaying("m", outputs, yml, ["image", *widths], 3, "infer_cfg.yml", widths)


def found(model, image=IMAGE, **options):
    return Pipeline(model, engine="reference", **options)(image)


@pytest.mark.parametrize(
    ("steps", "pixel"),
    [
        ([LEVELS, PERMUTE], [9, 18, 27]),
        ([LEVELS, TO_BGR], [27, 18, 9]),
        ([TO_BGR, LEVELS.replace("first: false", "first: true")], [29, 18, 7]),
        ([LEVELS.replace("scale: false", "scale: true"), PERMUTE], [-0.9608, -1.9216, -2.8824]),
    ],
)
def test_the_mean_is_in_the_order_that_the_channels_then_have(steps, pixel):
    image = fed(described("Face", *steps))["image"]
    assert image.shape == (3, 40, 71)
    assert image[:, 0, 0] == pytest.approx(pixel, abs=1e-4)


def test_yolo_is_told_the_size_of_the_image():
    inputs = fed(described("YOLO", SQUARE, LEVELS, PERMUTE), im_size=2)
    assert (inputs["image"].shape, inputs["im_size"].tolist()) == ((3, 8, 8), [40, 71])


@pytest.mark.parametrize("resize", [SQUARE, "{type: Resize, target_dim: 8, interp: 1}"])
def test_ttfnet_is_told_a_scale_for_each_coordinate(resize):
    inputs = fed(described("TTFNet", resize, LEVELS, PERMUTE), scale_factor=4)
    assert inputs["scale_factor"] == pytest.approx([8 / 71, 8 / 40] * 2)


@pytest.mark.parametrize(
    ("arch", "steps", "size", "im_info"),
    [
        ("RCNN", [FIT, PERMUTE], (20, 36), [20, 35.5, 0.5]),
        ("RCNN", [FIT, PERMUTE, STRIDE], (32, 64), [32, 64, 0.5]),
        ("RCNN", [PERMUTE, STRIDE], (64, 96), [64, 96, 1]),
        ("FCOS", [FIT.replace("50", "30"), PERMUTE], (17, 30), [1200 / 71, 30, 30 / 71]),
        ("SOLOv2", [FIT, PERMUTE, STRIDE], (32, 64), [20, 35.5, 0.5]),
        (
            "EfficientDet",
            [FIT[:-1] + ", image_shape: [50, 50]}", PERMUTE],
            (50, 50),
            [20, 35.5, 0.5],
        ),
    ],
)
def test_im_info(arch, steps, size, im_info):
    inputs = fed(described(arch, LEVELS, *steps), im_info=3, im_shape=3)
    assert inputs["image"].shape[1:] == size
    assert inputs["im_info"] == pytest.approx(im_info)
    assert inputs["im_shape"].tolist() == [40, 71, 1]
    assert inputs["image"][0, -1, -1] == pytest.approx(9 if size[0] < 32 else 0)


def test_one_scale_is_sampled_exactly():
    ramp = np.broadcast_to(np.arange(71, dtype=np.uint8)[:, None], (40, 71, 3))
    row = fed(described("RCNN", LEVELS, FIT, PERMUTE), ramp)["image"][0, 0]
    assert row[:35] == pytest.approx(np.arange(35) * 2 + 0.5 - 1)


def test_without_opencv_interp_is_pillows_number():
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 21, 3), np.uint8))
    resize = SQUARE.replace("interp: 1, use_cv2: true", "interp: 2, use_cv2: false")
    wanted = np.asarray(image.resize((8, 8), Image.Resampling.BILINEAR)).transpose(2, 0, 1)
    np.testing.assert_array_equal(fed(described("SSD", resize, PERMUTE), image)["image"], wanted)


@pytest.mark.parametrize(
    ("arch", "steps", "box"),
    [
        ("SSD", [SQUARE, PERMUTE], [7.1, 10, 35.5, 40]),
        ("Face", [TO_BGR], [7.1, 10, 35.5, 40]),
        ("Face", [TO_BGR, STRIDE], [9.6, 16, 48, 40]),
    ],
)
def test_fractions_become_pixels(arch, steps, box):
    model = detector(described(arch, *steps), [[1, 0.9, 0.1, 0.25, 0.5, 1.1], [0, 0.4, 0, 0, 1, 1]])
    assert found(model)["objects"] == [{"id": 1, "label": "dog", "score": 0.9, "box": box}]


@pytest.mark.parametrize("nothing", [[[-1]], [[-1, 0, 0, 0, 0, 0]], np.zeros((0, 6), np.float32)])
def test_nothing_found(nothing):
    assert found(detector(described("SSD", SQUARE, PERMUTE), nothing))["objects"] == []


ROWS = [[1, 0.9, 1, 2, 30, 20], [2, 0.8, 40, 10, 60, 30]]


def rcnn(*outputs, labels="[background, cat, dog]", metric="COCO", steps=(FIT, PERMUTE)):
    more = f"with_background: true\nmetric: {metric}"
    yml = described("RCNN", *steps, labels=labels, more=more)
    return detector(yml, ROWS, *outputs, im_info=3, im_shape=3)


@pytest.mark.parametrize(
    "labels", ["[background, cat, dog]", "[cat, dog, background]", "[cat, dog]", "[背景, cat, dog]"]
)
def test_class_0_is_the_background_wherever_it_is_listed(labels):
    objects = found(rcnn(labels=labels))["objects"]
    assert [(x["label"], x["box"]) for x in objects] == [("cat", ROWS[0][2:]), ("dog", ROWS[1][2:])]


@pytest.mark.parametrize("labels", [["猫", "狗"], ["none", "猫", "狗"], ["猫", "狗", "Background"]])
def test_other_labels_may_leave_out_the_background(labels):
    assert [x["label"] for x in found(rcnn(), labels=labels)["objects"]] == ["猫", "狗"]


def test_an_edited_list_without_a_background_is_refused(oarlock):
    model = rcnn(labels="[none, cat, dog]", metric="VOC")
    error = oarlock("run", model, toys.image("a.png"), status=1).err
    assert "label_list starts with 'none'; it should start with background" in error


@pytest.mark.parametrize(("resize", "options"), [(SQUARE, []), (FIT, ["--size", 8])])
def test_one_scale_cannot_undo_a_stretch(oarlock, resize, options):
    outcome = oarlock("run", rcnn(steps=(resize, PERMUTE)), toys.image("a.png"), *options, "--json")
    assert "im_info holds one scale" in outcome.err
    assert "objects" not in outcome.records[0]


def test_each_small_mask_fills_its_box():
    masks = np.zeros((2, 3, 14, 14), np.float32)
    masks[0, 1], masks[1, 2, :7], masks[1, 1] = 1, 1, 1
    mask = np.asarray(found(rcnn(masks))["mask"])
    # Corners are cut to whole pixels after the boxes have grown, so edges may move by one.
    for number, box in [(1, (1, 2, 30, 20)), (2, (40, 10, 60, 20))]:
        assert Image.fromarray(mask == number).getbbox() == pytest.approx(box, abs=1)


def test_solov2_gives_no_count():
    masks = np.zeros((1, 40, 71), np.int32)
    masks[0, 5:9, 2:4] = 1
    model = detector(described("SOLOv2", FIT, PERMUTE), np.int64([1]), [0.75], masks, im_info=3)
    assert found(model)["objects"] == [
        {"id": 1, "label": "dog", "score": 0.75, "box": [2, 5, 4, 9]}
    ]


def test_a_faces_landmarks_are_offsets_from_its_anchor():
    yml = described("Face", TO_BGR, labels="[background, face]", more="with_background: true")
    offsets = np.float32([[[9] * 10, [0, 0, 5, 0, 0, 5, -5, -5, 1, 2]]])
    anchors = [[0, 0, 1, 1], [0.2, 0.5, 0.6, 0.7]]
    rows = [[1, 0.1, 0, 0, 1, 1], [1, 0.9, 0, 0, 0.1, 0.1]]
    model = detector(f"{yml}\nwith_lmk: true", rows, np.int32([[0], [1]]), offsets, anchors)
    record = found(model, Image.new("RGB", (200, 100)), draw=True)
    points = [each["point"] for each in record["objects"][0]["keypoints"]]
    assert points == [[80, 60], [120, 60], [80, 70], [40, 50], [88, 64]]
    assert all(record["drawing"].getpixel(tuple(point)) != (0, 0, 0) for point in points)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (["{type: MultiscaleTestResize}"], "step MultiscaleTestResize is not supported"),
        ([LEVELS, SQUARE.replace("true", "false")], "use_cv2: false is supported only as the"),
        ([SQUARE.replace("8", "[8, 9]")], "Resize target_size should be a whole number"),
    ],
)
def test_what_cannot_be_followed_is_named(oarlock, steps, message):
    model = detector(described("SSD", *steps), ROWS)
    assert message in oarlock("run", model, toys.image("a.png"), status=1).err
