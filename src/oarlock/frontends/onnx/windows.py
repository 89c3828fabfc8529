"""The geometry that ONNX's convolutions and poolings share."""

from __future__ import annotations

from typing import NamedTuple

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.conv import Pads
from oarlock.core.types import differ
from oarlock.errors import ModelError, UnsupportedError
from oarlock.frontends.onnx.node import NodeReader

Amounts = list[tuple[int | Value, int | Value]]  # (before, after) for each spatial axis


class Window(NamedTuple):
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: Pads
    same: str | None  # "SAME_UPPER" or "SAME_LOWER", in place of the pads

    @property
    def extents(self) -> list[int]:
        return [(size - 1) * gap + 1 for size, gap in zip(self.sizes, self.dilations)]

    def amounts(self, g: Builder, x: Value) -> Amounts:
        """The padding of `x`, as numbers where it is static and as values where it is not."""
        if self.same is None:
            return list(self.pads)
        amounts: Amounts = []
        for axis, (extent, stride) in enumerate(zip(self.extents, self.strides), 2):
            last = g.apply("mod", g.sub(g.dim(x, axis), 1), stride) if stride > 1 else g.ints([0])
            total = g.apply("max", g.sub(extent - 1, last), 0)
            fewer = g.div(total, 2)
            sides = [_number_or_value(side) for side in (fewer, g.sub(total, fewer))]
            before, after = sides if self.same == "SAME_UPPER" else sides[::-1]
            amounts.append((before, after))
        return amounts


def _number_or_value(amount: Value) -> int | Value:
    return amount if amount.constant is None else int(amount.constant.item())


def known_pads(amounts: Amounts) -> Pads | None:
    pads = tuple((a, b) for a, b in amounts if isinstance(a, int) and isinstance(b, int))
    return pads if len(pads) == len(amounts) else None


def read_window(node: NodeReader, weight: Value | None = None) -> Window:
    own = weight.shape[2:] if weight else ()
    sizes = node.attr("kernel_shape", own)
    if None in sizes:
        raise UnsupportedError("the filter's size is unknown before the run; give kernel_shape")
    axes = len(sizes)
    strides, dilations = (node.attr(name) or (1,) * axes for name in ("strides", "dilations"))
    flat = node.attr("pads") or (0,) * 2 * axes
    if (
        not 0 < 2 * axes == 2 * len(strides) == 2 * len(dilations) == len(flat)
        or node.input().rank != axes + 2
        or min(*sizes, *strides, *dilations) < 1
        or min(flat) < 0
        or any(map(differ, sizes, own))
    ):
        raise ModelError(
            f"kernel_shape {sizes}, strides {strides}, dilations {dilations} and pads {flat} are "
            f"no window on {node.input().type}"
        )
    meanings = {"NOTSET": None, "": None, "VALID": None}
    same = node.choice("auto_pad", meanings | {n: n for n in ("SAME_UPPER", "SAME_LOWER")}, "")
    flat = (0,) * 2 * axes if node.attr("auto_pad") == "VALID" else flat
    return Window(sizes, strides, dilations, tuple(zip(flat[:axes], flat[axes:])), same)
