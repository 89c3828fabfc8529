"""Cases for the `model.yml` of PaddleX 1 and 2. This file must run on Python 3.7."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

LABELS = ["bolt", "螺母", "no"]
SIZES = [(45, 70), (83, 38)]


@dataclass
class ModelYmlCase:
    version: int
    kind: str
    model: str
    run: Callable  # from the case, the input's size and the image's to the model's outputs
    steps: list
    parameters: dict = field(default_factory=dict)


def scores(case, size, source):
    return [np.float32([[0.2, 0.7, 0.1]])]


def boxes(case, size, source):
    places = np.array([[0.1, 0.2, 0.6, 0.5], [0.4, 0.3, 1, 1], [0, 0, 0.3, 0.9]])
    rows = np.float32(np.c_[[1, 2, 1], [0.9, 0.8, 0.7], places * (source[::-1] * 2)])
    if case.version == 2:
        return [rows, np.int32([3])]
    if case.model != "MaskRCNN":
        return [rows]
    y, x = np.mgrid[:14, :14] / 13
    shapes = [x * 0, 1.2 - x - y / 2, 1.1 - 1.5 * np.hypot(x - 0.5, y - 0.5), y]
    return [rows, np.float32([shapes] * 3).clip(0, 1)]


def classes_by_pixel(case, size, source):
    """Two halves, and a third class along the bottom, where there may be padding."""
    y, x = np.mgrid[: size[0], : size[1]]
    classes = np.where(y >= size[0] * 0.8, 2, x >= size[1] * 0.3)[None]
    shares = np.eye(3, dtype=np.float32)[classes]
    if case.version == 1:
        return [classes[..., None], shares.transpose(0, 3, 1, 2)]
    return [classes.astype(np.int32), shares]


def step(name, **settings):
    return name, settings


NORMALIZE = step("Normalize")
NARROW = {"min_val": [10, 20, 30], "max_val": [200, 220, 240]}
CROP = [step("ResizeByShort", short_size=20), step("CenterCrop", crop_size=16), NORMALIZE]
FIT = step("ResizeByShort", short_size=24, max_size=44)
FPN, NO_FPN = {"with_fpn": True}, {"with_fpn": False}


def _cases(version, kind, run, *models):
    return [ModelYmlCase(version, kind, model, run, *rest) for model, *rest in models]


CASES = [
    *_cases(1, "classifier", scores, ("MobileNetV2", CROP)),
    *_cases(
        1,
        "detector",
        boxes,
        ("YOLOv3", [step("Resize", target_size=[32, 24], interp="CUBIC"), NORMALIZE]),
        ("FasterRCNN", [NORMALIZE, FIT, step("Padding", coarsest_stride=32)], FPN),
        ("MaskRCNN", [NORMALIZE, FIT, step("Padding", target_size=[48, 44])], NO_FPN),
    ),
    *_cases(
        1,
        "segmenter",
        classes_by_pixel,
        ("UNet", [step("Resize", target_size=[32, 24]), NORMALIZE]),
        (
            "DeepLabv3p",
            [step("ResizeByLong", long_size=40), step("Padding", target_size=[36, 30]), NORMALIZE],
        ),
        ("FastSCNN", [step("Clip", **NARROW), step("Normalize", **NARROW), FIT]),
    ),
    *_cases(2, "classifier", scores, ("MobileNetV2", CROP)),
    *_cases(
        2,
        "detector",
        boxes,
        ("PPYOLO", [step("Resize", target_size=[32, 24], interp="AREA"), NORMALIZE]),
        ("PicoDet", [step("Resize", target_size=24), step("Normalize", is_scale=False)]),
        ("FasterRCNN", [FIT, NORMALIZE], FPN),
        ("FasterRCNN", [step("Resize", target_size=[20, 30], keep_ratio=True), NORMALIZE], NO_FPN),
        (
            "FasterRCNN",
            [FIT, NORMALIZE, step("Padding", im_padding_value=[1, 2, 3], size_divisor=8)],
            NO_FPN,
        ),
    ),
    *_cases(
        2,
        "segmenter",
        classes_by_pixel,
        ("UNet", [step("Resize", target_size=(32, 24)), step("Normalize", **NARROW)]),
        (
            "BiSeNetV2",
            [step("ResizeByLong", long_size=30), step("Padding", target_size=[32, 40]), NORMALIZE],
        ),
    ),
]
