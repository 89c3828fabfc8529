"""Inputs that hold boxes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from recording.inputs import Input, f32


def boxes(*dims, extent=20.0, largest=12.0, lod=None) -> Input:
    """[*dims, 4]: boxes that start within `extent` and have sides of up to `largest`."""
    fractions = f32(*dims, 4, low=0, high=1, lod=lod)

    def draw(random, index):
        drawn = fractions.draw(random, index).astype("float32")
        low = drawn[..., :2] * extent
        return np.concatenate([low, low + (0.2 + 0.8 * drawn[..., 2:]) * largest], -1)

    return replace(fractions, draw=draw)


def polygons(*dims, corners: int, extent=8.0) -> Input:
    """[*dims, 2 * corners]: some are concave, half wind backwards, and no sides cross."""
    fractions = f32(*dims, corners + 1, 2, low=0, high=1)

    def draw(random, index):
        drawn = fractions.draw(random, index)
        center, turn, reach = drawn[..., :1, :], drawn[..., 1:, :1], drawn[..., 1:, 1:]
        angle = (np.arange(corners)[:, None] + 0.9 * turn) * 2 * np.pi / corners
        angle = angle * np.sign(center[..., :1] - 0.5)
        points = center * extent + (1 + 5 * reach) * np.concatenate(
            [np.cos(angle), np.sin(angle)], -1
        )
        return points.reshape(*points.shape[:-2], -1)

    return replace(f32(*dims, 2 * corners), draw=draw)


def distinct(*dims, lod=None) -> Input:
    """Scores between 0 and 1, no two of them equal."""
    shaped = f32(*dims, lod=lod)

    def draw(random, index):
        like = shaped.draw(random, index)
        return (random.permutation(like.size).reshape(like.shape) + 1) / (like.size + 1)

    return replace(shaped, draw=draw)


def changed(values: Input, change) -> Input:
    return replace(values, draw=lambda random, index: change(values.draw(random, index)))
