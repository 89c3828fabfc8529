"""What each ONNX op accepts at an opset, by the standard and by ONNX Runtime's CPU kernels."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import onnx

from oarlock.core.types import DType

NEWEST_OPSET = onnx.defs.onnx_opset_version()

_DTYPES = {
    f"tensor({label})": np.dtype(name)
    for label, name in {
        "float": "float32",
        "double": "float64",
        **{name: name for name in ("bool", "float16", "complex64", "complex128")},
        **{
            f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
        },
    }.items()
}

# The dtypes that run, for ops whose standard allows more. The runtime widens float16 by itself.
_KERNELS = {
    op_type: frozenset(map(np.dtype, ("float16", *dtypes.split())))
    for dtypes, op_types in {
        "float32": "Acos Acosh Asin Asinh Atan Atanh AveragePool Conv ConvTranspose Cosh "
        "DeformConv Det Elu Erf GRU Gelu GlobalAveragePool GlobalMaxPool GridSample HardSigmoid "
        "HardSwish InstanceNormalization LRN LSTM LeakyRelu MaxUnpool PRelu RNN RoiAlign Selu "
        "Sinh Softplus Softsign Tan",
        "float32 float64": "Clip DepthToSpace Gemm MaxPool Relu SpaceToDepth",
        "float32 int32 int8 uint8": "Resize Upsample",
        "float32 float64 int32": "ArgMax ArgMin",
        "float32 int32 int64 uint8 bool": "NonZero",
        "float32 float64 int64 int8": "Unique",
        "float32 float64 int32 int64 bool": "Equal SplitToSequence Trilu",
        "float32 float64 int32 int64 uint8": "Pad Where",
        "float32 float64 int32 int64": "Add CumSum Div Einsum Greater GreaterOrEqual Less "
        "LessOrEqual MatMul Max Min Mul Neg Pow Range ReduceL1 ReduceL2 ReduceMax ReduceMean "
        "ReduceMin ReduceProd ReduceSum Sub TopK",
    }.items()
    for op_type in op_types.split()
}

# Dtypes that hold every value of the key.
_EXACT = {
    "bool": ("int32", "float32"),
    "int8": ("int32", "float32"),
    "uint8": ("int32", "float32"),
    "int16": ("int32", "float32"),
    "uint16": ("int32", "float32"),
    "int32": ("int64", "float64"),
    "uint32": ("int64", "float64"),
    "float16": ("float32",),
}
_LOSSY = {"int64": ("float64",), "float64": ("float32",)}


@dataclass(frozen=True)
class OnnxSignature:
    """An op's schema. Inputs and outputs are given as type variables, such as "T"."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    most_inputs: int
    attributes: frozenset[str]
    dtypes: dict[str, frozenset[DType]]

    def input(self, index: int) -> str:
        return self.inputs[min(index, len(self.inputs) - 1)]

    def output(self, index: int) -> str:
        return self.outputs[min(index, len(self.outputs) - 1)]

    def bind(
        self, operands: Sequence[DType | None], attributes: Iterable[str], lossy: bool = False
    ) -> dict[str, DType] | None:
        """A dtype for each type variable: the operand's, or one to cast to. None if none fits."""
        if len(operands) > self.most_inputs or not self.attributes.issuperset(attributes):
            return None
        bound: dict[str, DType] = {}
        for index, dtype in enumerate(operands):
            if dtype is None or (variable := self.input(index)) in bound:
                continue
            allowed = self.dtypes[variable]
            if dtype not in allowed and allowed:
                names = _EXACT.get(dtype.name, ())
                names += _LOSSY.get(dtype.name, ()) if lossy else ()
                dtype = next((d for d in map(np.dtype, names) if d in allowed), None)
                if dtype is None:
                    return None
            bound[variable] = dtype
        return bound


@cache
def signature(op_type: str, opset: int) -> OnnxSignature | None:
    try:
        schema = onnx.defs.get_schema(op_type, opset)
    except onnx.defs.SchemaError:
        return None
    if schema.deprecated:
        return None
    dtypes = {
        formal.type_str: frozenset(_DTYPES[label] for label in formal.types if label in _DTYPES)
        for formal in (*schema.inputs, *schema.outputs)
    }
    if op_type in _KERNELS:
        dtypes["T" if "T" in dtypes else "T1"] &= _KERNELS[op_type]
    if op_type == "Pow" and "T1" in dtypes:
        dtypes["T1"] = dtypes["T"]
    if op_type == "Sign":  # Its float16 kernel loses NaN.
        dtypes["T"] -= {np.dtype("float16")}
    return OnnxSignature(
        tuple(formal.type_str for formal in schema.inputs),
        tuple(formal.type_str for formal in schema.outputs),
        schema.max_input,
        frozenset(schema.attributes),
        dtypes,
    )
