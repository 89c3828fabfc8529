"""Translates a model that was quantized in memory: the float program, then its int8 layers."""

from __future__ import annotations

import io
import zlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from oarlock.core.types import Shape
from oarlock.errors import UnsupportedError
from oarlock.formats.program import Program
from oarlock.formats.read import read_files
from oarlock.formats.snapshot import restore
from oarlock.frontends.paddle.int8_program import Int8Program, keyed_layers, lower_float
from oarlock.passes.weighted_layers import WeightedLayer
from oarlock.writers.pdmodel import finish
from oarlock.writers.pdmodel.encode import program_bytes, write_weights
from oarlock.writers.pdmodel.int8_layers import has_int8_form, with_int8_ops
from oarlock.writers.pdmodel.translate import translate


class Int8Translation(NamedTuple):
    program: Program  # as it is read from its own bytes
    notices: tuple[str, ...]
    left_in_float: list[str]  # the names of the int8 layers that Paddle 2.6 cannot express


def translate_int8(source: Int8Program, shapes: Mapping[str, Shape]) -> Int8Translation:
    translated, notices = translate(source, shapes)
    layers = keyed_layers(lower_float(source).graph)
    writable = _writable_counterparts(layers.values(), translated)
    wanted = {
        layer: source.int8_layers[key] for key, layer in layers.items() if key in source.int8_layers
    }
    program = with_int8_ops(translated, {writable[x]: wanted[x] for x in wanted if x in writable})
    finish.drop_unused(program)
    finish.declare(program, shapes)
    if left := [layer.name for layer in wanted if layer not in writable]:
        if len(left) == len(wanted):
            raise UnsupportedError(
                f"Paddle 2.6 has no int8 form of any of the quantized layers, such as {left[0]}. "
                "Save the model as ONNX."
            )
        notices += (
            f"{len(left)} of the {len(wanted)} int8 layers, such as {left[0]}, are saved in float, "
            "since Paddle 2.6 has no int8 form of their ops. An ONNX file keeps them in int8.",
        )
    weights = io.BytesIO()
    write_weights(program, weights)
    files = {"name": "inference.pdmodel", "program": program_bytes(program)}
    loaded = read_files(
        restore(files | {"params": weights.getvalue(), "beside": source.side_files})
    )
    assert isinstance(loaded, Program)
    loaded.sources = source.sources
    return Int8Translation(loaded, notices, left)


def _writable_counterparts(
    layers: Iterable[WeightedLayer], translated: Program
) -> dict[WeightedLayer, WeightedLayer]:
    """Translation renames and splits ops, so layers are paired by their weights, then in order."""
    operations = translated.block.operations
    namesakes = Counter(op.describe() for op in operations)
    names = {op.describe() for op in operations if has_int8_form(op, translated)}
    theirs = _by_weight(keyed_layers(lower_float(translated).graph).values())
    return {
        layer: other
        for key, group in _by_weight(layers).items()
        if len(group) == len(theirs[key])
        for layer, other in zip(group, theirs[key])
        if other.name in names and namesakes[other.name] == 1
    }


def _by_weight(layers: Iterable[WeightedLayer]) -> defaultdict[Hashable, list[WeightedLayer]]:
    groups: defaultdict[Hashable, list[WeightedLayer]] = defaultdict(list)
    for layer in layers:
        weight = layer.weight
        groups[layer.op, weight.shape, zlib.crc32(weight.tobytes())].append(layer)
    return groups
