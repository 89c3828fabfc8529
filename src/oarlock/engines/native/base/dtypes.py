"""The dtypes that kernels store, beyond the core's."""

from __future__ import annotations

import numpy as np

from oarlock.core.types import BFLOAT16, FLOAT32, Array, DType

INT8: DType = np.dtype("int8")
UINT8: DType = np.dtype("uint8")
INT16: DType = np.dtype("int16")
FLOATS = (FLOAT32, BFLOAT16)  # the ways in which a float32 tensor may be stored
BYTES = (INT8, UINT8)
_OTHER_STORAGE = {(BFLOAT16, FLOAT32), (INT16, INT8), (INT16, UINT8)}


def stored_as(array: Array, dtype: DType) -> Array:
    if dtype != BFLOAT16 or array.dtype == BFLOAT16:
        return array.astype(dtype, copy=False)
    import ml_dtypes  # slow, and most processes never need it

    return array.astype(ml_dtypes.bfloat16).view(BFLOAT16)


def holds(storage: DType, dtype: DType) -> bool:
    """Whether a tensor of `dtype` may be stored as `storage`. Kernels convert as they load."""
    return storage == dtype or (storage, dtype) in _OTHER_STORAGE
