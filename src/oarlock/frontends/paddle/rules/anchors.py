"""Boxes laid out over a feature map."""

from __future__ import annotations

import math

from oarlock import limits
from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.types import FLOAT32
from oarlock.errors import ModelError
from oarlock.frontends.common.layout import cell_coordinates, of_rank
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers


def _positive(op: PaddleOp, name: str) -> list[float]:
    numbers: list[float] = list(op.attr(name, ()))
    if not all(0 < number < math.inf for number in numbers):
        raise op.unsupported(name, numbers)
    return numbers


def _width_and_height(g: Builder, x: Value) -> Value:
    return g.cast(g.gather(g.shape(of_rank(x, 4)), g.ints([3, 2])), FLOAT32)


def _cells(op: PaddleOp, g: Builder) -> Value:
    """[height, width, 1, 2]."""
    features = of_rank(op.input("input"), 4)
    return g.unsqueeze(cell_coordinates(g, [g.dim(features, 2), g.dim(features, 3)], FLOAT32), [2])


def _centers_and_step(op: PaddleOp, g: Builder) -> tuple[Value, Value]:
    given = [op.attr("step_w", 0), op.attr("step_h", 0)]
    image, features = (_width_and_height(g, op.input(slot)) for slot in ("image", "input"))
    step = g.constant(given, FLOAT32) if all(given) else g.div(image, features)
    return g.mul(g.add(_cells(op, g), op.attr("offset", 0.5)), step), step


def _corners(g: Builder, centers: Value, sizes: list[tuple[float, float]]) -> list[Value]:
    reach = g.mul(g.reshape(g.constant(sizes, FLOAT32), [-1, 2]), 0.5)
    return [g.sub(centers, reach), g.add(centers, reach)]


def _with_variances(op: PaddleOp, g: Builder, corners: list[Value]) -> tuple[Value, Value]:
    boxes = g.concat(corners, -1)
    if op.attr("clip", False):
        boxes = g.apply("clip", boxes, parameters=(0, 1))
    if op.attr("flatten_to_2d", False):
        boxes = g.reshape(boxes, [-1, 4])
    dtype = op.input("input").dtype
    return g.cast(boxes, dtype), g.expand(g.constant(op.attr("variances"), dtype), g.shape(boxes))


@lowers(
    "prior_box",
    pir="prior_box(input, image)",
    outputs=["Boxes", "Variances"],
    ignores=["flip", "min_max_aspect_ratios_order"],
)
def prior_box(op: PaddleOp, g: Builder) -> tuple[Value, Value]:
    ratios = [1.0]
    for ratio in _positive(op, "aspect_ratios"):
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if op.attr("flip", True) else [ratio]
    smallest, largest = _positive(op, "min_sizes"), _positive(op, "max_sizes")
    if largest and len(largest) != len(smallest):
        raise ModelError(f"max_sizes {largest} do not pair with min_sizes {smallest}")
    sizes = []
    for index, side in enumerate(smallest):
        shapes = [(side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in ratios]
        if largest:
            between = math.sqrt(side * largest[index])
            place = 1 if op.attr("min_max_aspect_ratios_order", False) else len(shapes)
            shapes.insert(place, (between, between))
        sizes += shapes
    image, (centers, _) = _width_and_height(g, op.input("image")), _centers_and_step(op, g)
    return _with_variances(op, g, [g.div(side, image) for side in _corners(g, centers, sizes)])


@lowers("density_prior_box", outputs=["Boxes", "Variances"])
def density_prior_box(op: PaddleOp, g: Builder) -> tuple[Value, Value]:
    sides, ratios = _positive(op, "fixed_sizes"), _positive(op, "fixed_ratios")
    densities = [int(density) for density in _positive(op, "densities")]
    if len(sides) != len(densities):
        raise ModelError(f"densities {densities} do not pair with fixed_sizes {sides}")
    limits.OPS.check(len(ratios) * sum(n * n for n in densities), "the priors of one cell")
    sizes, spots, splits = [], [], []
    for side, density in zip(sides, densities):
        for ratio in ratios:
            sizes += [(side * math.sqrt(ratio), side / math.sqrt(ratio))] * density**2
            spots += [(x + 0.5, y + 0.5) for y in range(density) for x in range(density)]
            splits += [[density]] * density**2
    image, (centers, step) = _width_and_height(g, op.input("image")), _centers_and_step(op, g)
    cell = g.apply("floor", g.reduce("mean", step))
    shift = g.apply("floor", g.div(cell, g.constant(splits, FLOAT32)))
    centers = g.add(centers, g.sub(g.mul(g.constant(spots, FLOAT32), shift), g.mul(cell, 0.5)))
    low, high = (g.div(side, image) for side in _corners(g, centers, sizes))
    return _with_variances(op, g, [g.apply("max", low, 0), g.apply("min", high, 1)])


@lowers("anchor_generator", pir="anchor_generator(input)", outputs=["Anchors", "Variances"])
def anchor_generator(op: PaddleOp, g: Builder) -> tuple[Value, Value]:
    stride = _positive(op, "stride")
    if len(stride) != 2:
        raise op.unsupported("stride", stride)
    sizes = []
    for ratio in _positive(op, "aspect_ratios"):
        width = math.floor(math.sqrt(stride[0] * stride[1] / ratio) + 0.5)
        height = math.floor(float(FLOAT32.type(width * ratio)) + 0.5)
        for side in _positive(op, "anchor_sizes"):
            sizes.append((side / stride[0] * width - 1, side / stride[1] * height - 1))
    step = g.constant(stride, FLOAT32)
    centers = g.add(g.mul(_cells(op, g), step), g.mul(g.sub(step, 1), op.attr("offset", 0.5)))
    return _with_variances(op, g, _corners(g, centers, sizes))
