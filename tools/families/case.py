"""What a case is, and images for one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
# Height and width: wide, tall, square, thin, tiny, and multiples of 32.
SIZES = [(45, 70), (83, 38), (50, 50), (7, 121), (3, 2), (64, 32), (31, 97), (110, 9)]


@dataclass
class Case:
    predictor: str  # PaddleX's package for the family
    settings: dict  # what inference.yml holds
    image: np.ndarray  # RGB
    run: Callable  # stands for the model: from a list of inputs to a list of outputs
    lines: list | None = None  # for a table: the box and the text of each


def size_of(random, number):
    return SIZES[number] if number < len(SIZES) else tuple(random.integers(1, 130, 2).tolist())


def patches(random, size):
    """Blocks of flat color, which show any shift or swap and still pack small."""
    image = np.full((*size, 3), random.integers(0, 256, 3), np.uint8)
    for _ in range(4):
        (top, bottom), (left, right) = (sorted(random.integers(0, n, 2)) for n in size)
        image[top : bottom + 1, left : right + 1] = random.integers(0, 256, 3)
    return image


def detection_settings(name, arch, steps, labels):
    return {
        "mode": "paddle",
        "draw_threshold": 0.5,
        "Global": {"model_name": name},
        "arch": arch,
        "Preprocess": steps,
        "label_list": labels,
    }


def listed_settings(name, steps, postprocess):
    return {
        "Global": {"model_name": name},
        "PreProcess": {"transform_ops": [{step: values} for step, values in steps.items()]},
        "PostProcess": postprocess,
    }
