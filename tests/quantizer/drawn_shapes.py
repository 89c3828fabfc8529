"""Inputs for the example classifier, drawn by the script that trained it."""

import functools
import runpy
import sys
from unittest.mock import MagicMock, patch

import numpy as np
from PIL import Image

from pipeline.toys import SHAPES

with patch.dict(sys.modules, paddle=MagicMock()):  # Drawing needs none of it.
    TRAINING = runpy.run_path(str(SHAPES / "train.py"))
LABELS = TRAINING["LABELS"]


def drawn(labels, count, seed=1):
    random = np.random.default_rng(seed)
    return [TRAINING["draw"](labels[n % len(labels)], 96, random) for n in range(count)]


def rotations():
    """The samples of the manual's example."""
    with Image.open(SHAPES / "sample.png") as image:
        return [image.rotate(angle) for angle in range(0, 360, 10)]


def fed(images):
    levels = (np.asarray(image.resize((32, 32))) / 255 for image in images)
    normalized = ((x - TRAINING["MEAN"]) / TRAINING["STD"] for x in levels)
    return [{"x": x.transpose(2, 0, 1)[None].astype("float32")} for x in normalized]


@functools.cache
def fresh():
    """600 images of all classes in one batch, and their true classes."""
    pixels, classes = TRAINING["data_set"](600, np.random.default_rng(99))
    return {"x": pixels}, classes
