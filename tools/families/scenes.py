"""Cases for the families that look at photos. Settings are as published, with smaller sizes."""

import cv2
import numpy as np

from families.case import IMAGENET, Case, detection_settings, listed_settings, patches, size_of

LEVELS = [{"type": "NormalizeImage", "is_scale": True, **IMAGENET}, {"type": "Permute"}]
ANIMALS = ["cat", "dog", "<b>bird</b>"]


def centernet(random, number):
    size = size_of(random, number)
    warp = {"type": "WarpAffine", "input_h": 40, "input_w": 48}
    warp |= [{"keep_res": True}, {"keep_res": False}, {}][number % 3]
    starts = random.uniform(-0.2, 1, (6, 2))
    boxes = np.hstack([starts, starts + random.uniform(0.1, 0.5, (6, 2))]) * (size[::-1] * 2)
    rows = np.column_stack([random.integers(3, size=6), np.sort(random.random(6))[::-1], boxes])
    outputs = [np.float32(rows), np.int32([6])]
    settings = detection_settings("CenterNet-ResNet50", "CenterNet", [warp, *LEVELS], ANIMALS)
    return Case("object_detection", settings, patches(random, size), lambda _: outputs)


def keypoints(random, number):
    rows, columns = np.mgrid[:12, :9]
    heats = []
    for _ in range(17 if number == 0 else 6):
        y, x = rows - random.uniform(0, 12), columns - random.uniform(0, 9)
        heats.append(
            random.uniform(0.2, 1) * np.exp(-(x * x + y * y + x * y * random.random()) / 3)
        )
    heats[1] = -heats[1] - 0.01
    heats[2] = heats[2] + random.normal(0, 0.02, rows.shape)
    outputs = [np.float32([heats]), np.argmax(np.reshape(heats, (1, len(heats), -1)), axis=2)]
    steps = [{"type": "TopDownEvalAffine", "trainsize": [36, 48]}, *LEVELS]
    settings = detection_settings("PP-TinyPose_128x96", "HRNet", steps, ["keypoint"])
    image = patches(random, size_of(random, number))
    return Case("keypoint_detection", settings, image, lambda _: outputs)


def instances(random, number):
    size, count = size_of(random, number), [5, 0, 1][number] if number < 3 else 4
    masks = np.array([patches(random, size)[..., 0] > 128 for _ in range(count)], np.uint8)
    scores = np.float32([*[0.5] * bool(count), *random.random(max(count - 1, 0))])
    classes = random.integers(3, size=count)
    outputs = [np.int32([count]), classes, scores, masks.reshape(count, *size)]
    resize = {"type": "Resize", "interp": 1, "keep_ratio": True, "target_size": [30, 50]}
    steps = [LEVELS[0], resize, LEVELS[1], {"type": "PadStride", "stride": 32}]
    settings = detection_settings("SOLOv2", "SOLOv2", steps, ANIMALS)
    return Case("instance_segmentation", settings, patches(random, size), lambda _: outputs)


def anomalies(random, number):
    scores = cv2.resize(random.random((4, 5)), (44, 36), interpolation=cv2.INTER_CUBIC) ** 2
    scores = np.round(scores * (0.005 if number == 2 else 0.03), 3) + 0.0001
    scores[random.integers(36), random.integers(44)] = 0.5  # a speck
    steps = [{"type": "Resize", "target_size": [44, 36]}, {"type": "Normalize", **IMAGENET}]
    settings = {"Global": {"model_name": "STFPM"}, "Deploy": {"transforms": steps}}
    image = patches(random, size_of(random, number))
    return Case("anomaly_detection", settings, image, lambda _: [np.float32([[scores]])])


def features(random, number):
    resize = {"size": [28, 20], "return_numpy": False, "interpolation": "bilinear"}
    resize |= [{"backend": "cv2"}, {"backend": "pil", "interpolation": "bicubic"}][number % 2]
    steps = {
        "ResizeImage": resize,
        "NormalizeImage": {**IMAGENET, "order": "hwc", "scale": 1 / 255},
        "ToCHWImage": None,
    }
    settings = listed_settings("PP-ShiTuV2_rec", steps, {"NormalizeFeatures": None})
    outputs = [np.float32(random.normal(0, 10.0 ** (number % 8 - 4), (1, 32)))]
    return Case(
        "image_feature", settings, patches(random, size_of(random, number)), lambda _: outputs
    )


CASES = {
    "centernet": centernet,
    "keypoints": keypoints,
    "instances": instances,
    "anomalies": anomalies,
    "features": features,
}
