"""Infer the inputs' dtypes, shapes and LoD levels from the ops that read them.

No `.nb` file states a LoD level, and those before Lite 2.7 state no dtype or shape either.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from oarlock.formats.program import DTYPES, LITE_KERNEL, Operation, Port, Program

_Fact = TypeVar("_Fact")
_FIRST_SLOTS = ("X", "Input", "Ids")


def _types(names: str) -> frozenset[str]:
    return frozenset(names.split())


_SAME_SHAPE = _types(
    "abs assign clip dropout exp gelu hard_sigmoid hard_swish io_copy io_copy_once layer_norm "
    "layout layout_once leaky_relu log relu relu6 scale sequence_reverse sigmoid softmax sqrt "
    "square sum swish tanh elementwise_add elementwise_div elementwise_max elementwise_min "
    "elementwise_mul elementwise_sub fusion_elementwise_add_activation "
    "fusion_elementwise_mul_activation fusion_elementwise_sub_activation batch_norm"
)
_KEEPS_DIMS = _SAME_SHAPE | _types("calib calib_once cast")
_KEEPS_DTYPE = _SAME_SHAPE | _types(
    "concat expand flatten flatten2 gather reshape reshape2 sequence_expand slice split squeeze "
    "squeeze2 stack transpose transpose2 unsqueeze unsqueeze2"
)
_KEEPS_LOD = _KEEPS_DIMS | _types(
    "concat fc lookup_table lookup_table_dequant lookup_table_v2 matmul matmul_v2 mul one_hot "
    "reshape reshape2"
)

_SLOT_DTYPES = {
    "Ids": "int64", "Length": "int64", "Label": "int64", "ImgSize": "int32", "OutSize": "int32",
    "RoisNum": "int32", "SequenceLength": "int32", "Shape": "int32", "Cond": "bool",
    "Condition": "bool",
}  # fmt: skip
_SLOT_DIMS = {"ImgSize": (-1, 2), "ImInfo": (-1, 3), "ROIs": (-1, 4), "Length": (-1,)}
_OP_DTYPES = {"one_hot": "int64", "one_hot_v2": "int64", "sequence_mask": "int64"}
_SAME_DTYPE_OPERANDS = ("elementwise_", "equal", "not_equal", "less_", "greater_")
_CALIB_SOURCES = {"int32": "int32", "int64": "int64", "bool": "bool"}
_READS_IMAGES = _types(
    "affine_channel bilinear_interp conv2d_transpose density_prior_box grid_sampler im2sequence "
    "instance_norm lrn nearest_interp pad2d pixel_shuffle pool2d prior_box shuffle_channel"
)
_SEQUENCE_SLOTS = {
    "attention_padding_mask": "X Y",
    "crf_decoding": "Emission",
    "ctc_align": "Input",
    "gru": "Input",
    "lstm": "Input",
    "match_matrix_tensor": "X Y",
    "roi_align": "ROIs",
    "search_grnn": "X",
    "search_fc": "X",
    "search_group_padding": "X",
    "search_seq_arithmetic": "X Y",
    "sequence_arithmetic": "X Y",
    "sequence_expand": "Y",
    "sequence_expand_as": "Y",
    "sequence_mask": "",
    "sequence_reverse_embedding": "Ids",
    "sequence_unpad": "",
}
_LENGTH_SLOTS = ("Length", "InputLength", "RoisNum")  # each stands in for a LoD


def complete_inputs(program: Program) -> list[Port]:
    lod_levels = _first_facts(program, _KEEPS_LOD, _lod_level)
    dtypes = _first_facts(program, _KEEPS_DTYPE, _DtypeFinder(program))
    dims = _first_facts(program, _KEEPS_DIMS, lambda op, slot: _dims(op, slot, program))
    ports = []
    for port in program.inputs:
        variable = replace(port.variable, lod_level=lod_levels.get(port.name, 0))
        # What an old file leaves blank reads as a bool with no dims.
        if variable.dtype is None or (variable.dtype == np.bool_ and not variable.dims):
            dtype = dtypes.get(port.name, np.dtype("float32"))
            variable = replace(variable, dtype=dtype, dims=variable.dims or dims.get(port.name))
        ports.append(Port(port.name, variable))
    return ports


def _first_facts(
    program: Program, carriers: frozenset[str], find: Callable[[Operation, str], _Fact | None]
) -> dict[str, _Fact]:
    """For each input, the first fact that an op implies, reading it directly or by `carriers`."""
    facts: dict[str, _Fact] = {}
    origins = {port.name: port.name for port in program.inputs}
    for operation in program.block.walk():
        for slot, name in _reads(operation):
            is_open = name in origins and origins[name] not in facts
            if is_open and (fact := find(operation, slot)) is not None:
                facts[origins[name]] = fact
        first = next((names[0] for s in _FIRST_SLOTS if (names := operation.inputs.get(s))), "")
        origin = origins.get(first) if operation.type in carriers else None
        for name in (name for names in operation.outputs.values() for name in names):
            if origin is not None:
                origins[name] = origin
            elif not operation.blocks:
                origins.pop(name, None)
    return facts


def _reads(operation: Operation) -> Iterator[tuple[str, str]]:
    return ((slot, name) for slot, names in operation.inputs.items() for name in names)


def _lod_level(operation: Operation, slot: str) -> int | None:
    if any(operation.inputs.get(name) for name in _LENGTH_SLOTS):
        return None
    usual = "X" if operation.type.startswith(("sequence_", "search_seq_")) else ""
    return 1 if slot in _SEQUENCE_SLOTS.get(operation.type, usual).split() else None


def _dims(operation: Operation, slot: str, program: Program) -> tuple[int, ...] | None:
    def weight_shape(*slots: str) -> tuple[int, ...]:
        names = (name for slot, name in _reads(operation) if slot in slots)
        return next((program.weights[n].shape for n in names if n in program.weights), ())

    op_type, attrs = operation.type, operation.attrs
    if slot not in _FIRST_SLOTS:
        return _SLOT_DIMS.get(slot)
    if op_type in ("conv2d", "depthwise_conv2d"):
        shape, groups = weight_shape("Filter"), attrs.get("groups", 1)
        is_known = len(shape) == 4 and type(groups) is int and groups > 0
        return (-1, shape[1] * groups if is_known else -1, -1, -1)
    if op_type in _READS_IMAGES:
        return (-1,) * 4
    if op_type in ("fc", "mul") and len(shape := weight_shape("W", "Y")) == 2:
        leading = attrs.get("in_num_col_dims", attrs.get("x_num_col_dims", 1))
        return (-1,) * leading + shape[:1] if type(leading) is int and 0 < leading < 9 else None
    if op_type in ("transpose", "transpose2") and isinstance(attrs.get("axis"), list):
        return (-1,) * len(attrs["axis"])
    return (-1, 1) if op_type in ("lookup_table", "one_hot") else None


class _DtypeFinder:
    def __init__(self, program: Program) -> None:
        self._constants = {name: array.dtype for name, array in program.weights.items()}
        for operation in program.block.walk():
            if operation.type == "fill_constant" and (dtype := _coded(operation, "dtype")):
                self._constants.update(dict.fromkeys(operation.outputs.get("Out", ()), dtype))

    def __call__(self, operation: Operation, slot: str) -> np.dtype[Any] | None:
        if operation.type == "cast":
            return _coded(operation, "in_dtype")
        if operation.type.startswith(_SAME_DTYPE_OPERANDS):
            names = (name for _, name in _reads(operation) if name in self._constants)
            return next((self._constants[name] for name in names), None)
        if operation.type.startswith("logical_"):
            return np.dtype("bool")
        if operation.type.startswith("calib"):
            alias = str(operation.attrs.get(LITE_KERNEL)).partition("/")[2]
            return np.dtype(_CALIB_SOURCES.get(alias.partition("_")[0], "float32"))
        name = _SLOT_DTYPES.get(slot) or _OP_DTYPES.get(operation.type)
        return None if name is None else np.dtype(name)


def _coded(operation: Operation, attribute: str) -> np.dtype[Any] | None:
    code = operation.attrs.get(attribute)
    return DTYPES.get(code) if type(code) is int else None
