"""Classifiers of attributes, which PP-Human and PP-Vehicle describe as they do detectors."""

import numpy as np
import pytest

from pipeline import toys
from pipeline.families import replaying

SCORES = [0.25, 0.875, 0.125, 0.75, 0.625, 0.5625, 0.9375, 0.6875]
ORDER = [6, 1, 3, 7, 4, 5, 0, 2]
STEPS = "Preprocess: [{type: Resize, keep_ratio: false, target_size: [6, 4]}, {type: Permute}]"


def listed(oarlock, yml, count, *options, name="infer_cfg.yml"):
    yml = yml.replace("LABELS", str(list("abcdefgh"[:count])))
    model = replaying("m", [np.float32([SCORES[:count]])], yml, yml_name=name)
    (record,) = oarlock("run", model, toys.image("a.png"), "--json", *options).records
    return [(found["label"], found["score"]) for found in record["classes"]]


def best_first(count):
    return [("abcdefgh"[i], SCORES[i]) for i in ORDER if i < count]


# A detector's rows have 6 columns, and a layout model's 7 or 8.
@pytest.mark.parametrize("count", [3, 6, 7, 8])
@pytest.mark.parametrize(
    ("arch", "options"),
    [
        ("StrongBaseline", []),
        ("PPLCNet", []),
        ("PPHGNet", ["--task", "classes"]),
        ("ResNet", ["--task", "classes"]),
    ],
)
def test_every_attribute_is_listed(oarlock, arch, options, count):
    yml = f"arch: {arch}\ndraw_threshold: 0.5\n{STEPS}\nlabel_list: LABELS"
    assert listed(oarlock, yml, count, *options) == best_first(count)


def test_a_score_for_each_label_shows_a_classifier(oarlock):
    yml = f"arch: ResNet\n{STEPS}\nlabel_list: LABELS"
    assert listed(oarlock, yml, 5, "--threshold", 0.7) == [("b", 0.875), ("d", 0.75)]


@pytest.mark.parametrize(
    "postprocess",
    [
        "{PersonAttribute: {threshold: 0.5, glasses_threshold: 0.3, label_list: LABELS}}",
        "{main_indicator: VehicleAttribute, VehicleAttribute: {label_list: LABELS}}",
        "{main_indicator: Topk, SavePreLabel: {save_dir: a}, Topk: {topk: 8, label_list: LABELS}}",
    ],
)
def test_paddleclas_own_attribute_steps(oarlock, postprocess):
    yml = f"PreProcess: {{transform_ops: [ToCHWImage: ]}}\nPostProcess: {postprocess}"
    assert listed(oarlock, yml, 8, name="inference.yml") == best_first(8)
