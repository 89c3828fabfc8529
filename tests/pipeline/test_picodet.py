"""A PicoDet that gives its heads' raw outputs."""

import numpy as np
import pytest

from pipeline import toys
from pipeline.families import replaying

YML = "Preprocess: [{type: Resize, target_size: [64, 40], keep_ratio: false}, {type: Permute}]"


def heads(grids, found):
    """Each object is its level, its cell, its class, its score and its sides in strides."""
    scores = [np.zeros((1, down * across, 2), np.float32) for down, across in grids]
    sides = [np.full((1, down * across, 4, 8), -99, np.float32) for down, across in grids]
    for level, (row, column), index, score, distances in found:
        cell = row * grids[level][1] + column
        scores[level][0, cell, index] = score
        for side, distance in enumerate(distances):
            sides[level][0, cell, side, [int(distance), int(distance + 0.5)]] = 0
    return [*scores, *(each.reshape(1, -1, 32) for each in sides)]


def test_distances_become_boxes_in_the_image(oarlock):
    found = [
        (0, (3, 2), 0, 0.9, (1, 1.5, 2, 1)),  # about (20, 28)
        (0, (3, 3), 0, 0.8, (2, 1.5, 1, 1.5)),  # nearly the same box
        (0, (3, 3), 1, 0.7, (2, 1.5, 1, 1.5)),  # but of another class
        (2, (1, 0), 0, 0.6, (0.5, 0, 3, 0.5)),  # about (16, 48), and past the edge
        (1, (0, 0), 1, 0.4, (1, 1, 1, 1)),
    ]
    model = replaying("model", heads([(8, 5), (4, 3), (2, 2)], found), f"{YML}\nlabel_list: [a, b]")
    image = toys.image("a.png", (80, 192))
    (record,) = oarlock("run", model, image, "--json").records
    assert [(each["label"], each["score"], each["box"]) for each in record["objects"]] == [
        ("a", pytest.approx(0.9), [24, 48, 72, 108]),
        ("b", pytest.approx(0.7), [24, 48, 72, 120]),
        ("a", pytest.approx(0.6), [0, 144, 80, 192]),
    ]
    assert oarlock("run", model, image, "--json", "--threshold", 0.95).records[0]["objects"] == []
    assert "a row for each cell" in oarlock("run", model, image, "--size", 128, status=1).err


def test_it_needs_no_file(oarlock):
    outputs = heads([(100, 76), (50, 38), (25, 19)], [(1, (2, 1), 1, 0.9, (1, 1, 1, 1))])
    model, image = replaying("model", outputs, None), toys.image("a.png", (304, 400))
    assert oarlock("run", model, image, "--json").records[0]["objects"][0]["box"] == [4, 12, 20, 28]
    assert "outputs" in oarlock("run", model, image, "--json", "--size", 32).records[0]
