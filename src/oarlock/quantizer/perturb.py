"""Augments image samples with other colors, contrasts, scales and orientations."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from oarlock.core.types import FLOAT32, Array
from oarlock.quantizer.held_out import DiskList
from oarlock.quantizer.images import image_views
from oarlock.quantizer.samples import CalibrationSample

_COPIES = 32
_MOST_ZOOM = 1.6
_OVERSHOOT, _MOST_NOISE = 0.2, 0.03  # as shares of the samples' range


def perturbed_copies(samples: DiskList, seed: int) -> Iterator[CalibrationSample]:
    """A fixed number of copies, taken from the samples in turn. None if they hold no images."""
    ranges: dict[int, tuple[float, float]] = {}  # of each input
    for sample in samples:
        for place, images in _images(sample):
            low, high = ranges.get(place, (math.inf, -math.inf))
            ranges[place] = min(low, float(images.min())), max(high, float(images.max()))
    for number in range(_COPIES if ranges else 0):
        sample = samples[number % len(samples)]  # A DiskList gives a new copy each time.
        for place, images in _images(sample):
            # Inputs that belong together, such as a stereo pair, change alike.
            random, (low, high) = np.random.default_rng([seed, number]), ranges[place]
            for image in images:
                changed = low + (high - low) * _recolored(_moved(image, random), random)
                image[...] = changed.clip(0, 255) if image.dtype == np.uint8 else changed
        yield CalibrationSample(f"a perturbed copy of {sample.label}", sample.arrays, sample.lods)


def _images(sample: CalibrationSample) -> list[tuple[int, Array]]:
    return [(place, x) for place, x in enumerate(image_views(sample.arrays)) if x is not None]


def _moved(image: Array, random: np.random.Generator) -> Array:
    """Zoomed, shifted, and at times flipped or transposed. The border is filled by reflection."""
    moved = image.swapaxes(1, 2) if random.random() < 1 / 4 else image
    zoom = _MOST_ZOOM ** random.uniform(-1, 1)
    for axis in (1, 2):
        size, wanted = moved.shape[axis], image.shape[axis]
        step = (-1 if random.random() < 1 / 4 else 1) / zoom
        places = (np.arange(wanted) - wanted / 2) * step + size * random.uniform(0.4, 0.6)
        places = np.floor(places).astype(int) % (2 * size)
        moved = moved.take(np.minimum(places, 2 * size - 1 - places), axis)
    return moved


def _recolored(image: Array, random: np.random.Generator) -> Array:
    """Channels are shuffled, and the darkest and the brightest level go to new grays or colors.

    The result is in shares of the range.
    """
    low = float(image.min())
    span = float(image.max()) - low
    levels = (image[random.permutation(len(image))].astype(FLOAT32) - low) / (span or 1)
    shape = (len(image) if random.random() < 1 / 2 else 1, 1, 1)
    dark, bright = random.uniform(-_OVERSHOOT, 0.4, (2, *shape)).astype(FLOAT32)
    ends = np.array([dark, 1 - bright])
    start, end = np.where(random.random(shape) < 1 / 3, ends[::-1], ends)
    noise = random.uniform(0, _MOST_NOISE) * random.standard_normal(levels.shape, np.float32)
    return np.asarray(start + levels * (end - start) + noise)
