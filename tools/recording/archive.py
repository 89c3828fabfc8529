"""Stores recordings: one xz stream for each family and release.

The stream is a line of JSON followed by the bytes that it points into. Compressing a family as a
whole matters, since its programs repeat each other.
"""

from __future__ import annotations

import json
import lzma
from dataclasses import dataclass
from pathlib import Path

import numpy as np

RELEASES = {"1.8": "1.8.5", "2.6": "2.6.2", "3.3": "3.3.1"}
FOLDER = Path(__file__).resolve().parents[2] / "tests" / "differential" / "recordings"


@dataclass
class Tensor:
    array: np.ndarray
    lod: list[list[int]]


@dataclass
class Sample:
    inputs: dict[str, Tensor]
    outputs: list[Tensor]


@dataclass
class Recording:
    program: bytes
    weights: bytes
    samples: list[Sample]
    options: dict


def path_of(family: str, release: str) -> Path:
    return FOLDER / f"{family}-{release}.xz"


def dumps(recordings: dict[str, Recording]) -> bytes:
    # Programs and numbers are kept apart, so that like lies beside like.
    programs, numbers = bytearray(), bytearray()

    def put(heap, data):
        heap += data
        return [len(heap) - len(data), len(heap)]

    def put_tensor(tensor):
        array = tensor.array
        return [array.dtype.name, array.shape, tensor.lod, put(numbers, array.tobytes())]

    cases = {
        name: {
            "program": put(programs, recording.program),
            "weights": put(numbers, recording.weights),
            "options": recording.options,
            "samples": [
                [
                    {name: put_tensor(tensor) for name, tensor in sample.inputs.items()},
                    [put_tensor(tensor) for tensor in sample.outputs],
                ]
                for sample in recording.samples
            ],
        }
        for name, recording in sorted(recordings.items())
    }
    return json.dumps([len(programs), cases]).encode() + b"\n" + programs + numbers


def loads(data: bytes) -> dict[str, Recording]:
    header, _, rest = data.partition(b"\n")
    boundary, cases = json.loads(header)
    programs, numbers = rest[:boundary], rest[boundary:]

    def tensor(dtype, shape, lod, span):
        return Tensor(np.frombuffer(numbers[slice(*span)], dtype).reshape(shape), lod)

    return {
        name: Recording(
            programs[slice(*case["program"])],
            numbers[slice(*case["weights"])],
            [
                Sample({k: tensor(*v) for k, v in inputs.items()}, [tensor(*v) for v in outputs])
                for inputs, outputs in case["samples"]
            ],
            case["options"],
        )
        for name, case in cases.items()
    }


def read(path: Path) -> dict[str, Recording]:
    return loads(lzma.decompress(path.read_bytes()))


def write(path: Path, recordings: dict[str, Recording]) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(lzma.compress(dumps(recordings)))
