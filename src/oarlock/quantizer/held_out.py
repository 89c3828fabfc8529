"""Held-out samples, stored on disk so that memory does not grow with their number."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from oarlock.quantizer.samples import CalibrationSample


class DiskList:
    """A list of Python values in files of a private folder."""

    def __init__(self, folder: Path, name: str) -> None:
        self._stem, self._count = folder / name, 0

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Any:
        return pickle.loads(self._stem.with_suffix(f".{index}").read_bytes())

    def __setitem__(self, index: int, value: Any) -> None:
        self._stem.with_suffix(f".{index}").write_bytes(pickle.dumps(value))

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(self._count))

    def append(self, value: Any) -> None:
        self[self._count] = value
        self._count += 1


class HeldOut:
    """A uniform random sample of at most `capacity`, by reservoir sampling."""

    def __init__(self, folder: Path, name: str, capacity: int) -> None:
        self.samples = DiskList(folder, name)
        self._capacity, self._offers = capacity, 0
        self._random = np.random.default_rng(0)

    def offer(self, sample: CalibrationSample) -> CalibrationSample | None:
        """Returns the sample that there is no room for, if any: this or an earlier one."""
        self._offers += 1
        if len(self.samples) < self._capacity:
            self.samples.append(sample)
            return None
        place = int(self._random.integers(self._offers))
        if place < self._capacity:
            sample, self.samples[place] = self.samples[place], sample
        return sample
