"""An op that the user implements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.core.frozen import frozen
from oarlock.core.op import Op
from oarlock.core.types import Array, TensorType
from oarlock.errors import OperandError


@frozen
class Custom(Op):
    """Calls `function`, which must give arrays of the dtypes and ranks in `results`."""

    label: str
    function: Callable[..., Any]
    results: tuple[TensorType, ...]
    deterministic = False

    @property
    def name(self) -> str:
        return self.label

    def infer(self, *operands: TensorType) -> tuple[TensorType, ...]:
        return tuple(TensorType(result.dtype, result.dims) for result in self.results)

    def compute(self, *operands: Array) -> Any:
        # Copies both ways, since the function may write to its arguments or keep its results.
        given = self.function(*map(np.array, operands))
        arrays = [np.array(x) for x in (given if isinstance(given, tuple | list) else [given])]
        if len(arrays) != len(self.results):
            raise OperandError(f"expected {len(self.results)} results, got {len(arrays)}")
        return arrays if len(arrays) > 1 else arrays[0]
