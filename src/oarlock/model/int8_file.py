"""How a Paddle model that was quantized in memory holds its int8 layers.

They are one more of the model's files, so whatever pickles or hashes those covers them. Users keep
this form in pickles of version 3: never change it.
"""

from __future__ import annotations

import io
import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from oarlock.formats.program import Program
from oarlock.formats.read import read_files
from oarlock.formats.snapshot import restore
from oarlock.frontends.paddle.int8_program import Int8Program, LayerKey
from oarlock.passes.qdq import InputQuantization, Int8Layer

_NAME = "oarlock-int8-layers.npz"


def with_int8_file(
    contents: Mapping[str, Any], layers: Mapping[LayerKey, Int8Layer]
) -> dict[str, Any]:
    """A float model's `Snapshot.contents`, with the file of these layers beside the program."""
    inputs = {q: n for n, q in enumerate(dict.fromkeys(x.quantization for x in layers.values()))}
    arrays: dict[str, Any] = {}
    for quantization, n in inputs.items():
        arrays |= {f"gain{n}": quantization.gain, f"offset{n}": quantization.offset}
    for n, x in enumerate(layers.values()):
        arrays |= {
            f"integers{n}": x.integers,
            f"bounds{n}": x.bounds,
            f"correction{n}": x.correction,
        }
    index = {
        "inputs": [[x.bound, x.zero_point] for x in inputs],
        "layers": [[*key, inputs[x.quantization]] for key, x in layers.items()],
    }
    file = io.BytesIO()
    np.savez(file, index=np.bytes_(json.dumps(index)), **arrays)
    return {**contents, "beside": {**contents["beside"], _NAME: file.getvalue()}}


def read_int8_program(contents: Mapping[str, Any]) -> Int8Program:
    """The reverse of `with_int8_file`."""
    program = read_files(restore(contents))
    assert isinstance(program, Program) and program.files is not None
    with np.load(io.BytesIO(program.files.watched.folder.open(_NAME).data)) as arrays:
        index = json.loads(arrays["index"].item())
        inputs = [
            InputQuantization(arrays[f"gain{n}"], arrays[f"offset{n}"], bound, zero_point)
            for n, (bound, zero_point) in enumerate(index["inputs"])
        ]
        layers = {
            LayerKey(op, tuple(shape), repeat): Int8Layer(
                inputs[number],
                arrays[f"integers{n}"],
                arrays[f"bounds{n}"],
                arrays[f"correction{n}"],
            )
            for n, (op, shape, repeat, number) in enumerate(index["layers"])
        }
    parts = {field.name: getattr(program, field.name) for field in fields(program)}
    return Int8Program(**parts, int8_layers=layers)
