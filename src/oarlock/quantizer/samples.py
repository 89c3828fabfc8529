"""A calibration or test sample: the inputs of one run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from oarlock.core.types import Array
from oarlock.engines import Engine
from oarlock.errors import InputError, OperandError
from oarlock.frontends.common.boundary import Lod, Lowered


@dataclass(frozen=True)
class CalibrationSample:
    label: str  # for messages
    arrays: list[Array]  # checked, and in the model's order
    lods: list[Lod]

    def run(self, engine: Engine, lowered: Lowered, more: Sequence[Array] = ()) -> list[Array]:
        """The engine's graph takes the inputs of `lowered`, and then `more`."""
        try:
            return engine.run([*lowered.feed(self.arrays, self.lods), *more])
        except (InputError, OperandError) as error:
            shapes = ", ".join(str(list(array.shape)) for array in self.arrays)
            raise InputError(f"{self.label}, of shape {shapes}: {error}") from None
