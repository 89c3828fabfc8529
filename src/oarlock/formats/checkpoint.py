"""A transformers checkpoint: `config.json`, and safetensors in one file or in shards."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock.errors import ModelError, UnsupportedError
from oarlock.formats.checkpoint_files import CONFIG, FAMILIES, GENERATION_CONFIG, INDEX, WEIGHTS
from oarlock.formats.files import Folder
from oarlock.formats.locate import ModelFiles
from oarlock.formats.program import Port, Variable
from oarlock.formats.safetensors import json_object, read_safetensors
from oarlock.formats.snapshot import Snapshot
from oarlock.formats.sniff import refuse_impostor


@dataclass(slots=True)
class Checkpoint:
    """It holds no ops: `frontends/transformers` defines each family's."""

    family: str
    config: dict[str, Any]
    generation: dict[str, Any] | None
    inputs: list[Port]
    outputs: list[Port]
    weights: dict[str, NDArray[Any]]
    side_files: dict[str, bytes] = field(default_factory=dict)
    files: Snapshot | None = field(default=None, compare=False)
    sources: tuple[Path, ...] = field(default=(), compare=False)  # files that it comes from

    @property
    def format(self) -> str:
        return f"{FAMILIES[self.family]} checkpoint"

    @property
    def producer(self) -> str | None:
        release = self.config.get("transformers_version")
        return f"transformers {release}" if release else None

    def op_types(self) -> Iterator[str]:
        return iter(())

    def unwritable(self) -> UnsupportedError:
        return UnsupportedError(
            f"converting, calibrating or compiling to C is not implemented for a {self.format}. "
            "It runs as it is, and in 8 bits with `precision='int8'`."
        )


def read_checkpoint(files: ModelFiles) -> Checkpoint:
    refuse_impostor(files.program)
    config, folder = json_object(files.program.data, files.program.label), files.folder
    family = config.get("model_type")
    if not isinstance(family, str) or family not in FAMILIES:
        raise UnsupportedError(
            f"{files.program.label} is for the model family {family!r}, but Oarlock defines only "
            f"{' and '.join(FAMILIES)}. Export it to ONNX."
        )
    if files.params is not None:
        raise UnsupportedError(f"a checkpoint's weights lie beside its {CONFIG}, not in `params=`")
    generation = _json_file(folder, GENERATION_CONFIG) if folder.has(GENERATION_CONFIG) else None
    inputs = [_port("input_ids", "int64", -1, -1), _port("max_new_tokens", "int64", 1)]
    if family == "paddleocr_vl":
        match config.get("vision_config"):
            case {"patch_size": int(side)}:
                pass
            case _:
                side = 14
        patches = _port("pixel_values", "float32", -1, 3, side, side)
        inputs[1:1] = patches, _port("image_grid_thw", "int64", -1, 3)
    outputs = [_port("tokens", "int64", -1, -1)]
    return Checkpoint(family, config, generation, inputs, outputs, _weights(folder))


def _port(name: str, dtype: str, *dims: int) -> Port:
    return Port(name, Variable(name, "tensor", np.dtype(dtype), dims))


def _json_file(folder: Folder, name: str) -> dict[str, Any]:
    file = folder.open(name)
    return json_object(file.data, file.label)


def _weights(folder: Folder) -> dict[str, NDArray[Any]]:
    weights: dict[str, NDArray[Any]] = {}
    for name in _shards(folder):
        if not folder.has(name):
            raise ModelError(
                f"the weights {name} are missing from {folder.label}. Only safetensors are read."
            )
        file = folder.open(name)
        if file.head[8:9] != b"{":  # The length before it can look like any file's start.
            refuse_impostor(file)
        tensors = read_safetensors(file)
        if twice := tensors.keys() & weights.keys():
            raise ModelError(f"two of the files in {folder.label} hold {min(twice)}")
        weights |= tensors
    return weights


def _shards(folder: Folder) -> list[str]:
    if folder.has(WEIGHTS) or not folder.has(INDEX):
        return [WEIGHTS]
    places = _json_file(folder, INDEX).get("weight_map")
    if not isinstance(places, dict) or not all(isinstance(x, str) for x in places.values()):
        raise ModelError(f"{INDEX} in {folder.label} has no weight_map of file names")
    return sorted(set(places.values()))
