"""The ops that have no workaround, and on which a runtime gives wrong results with no error."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from oarlock.core.types import FLOAT32
from oarlock.writers.pdmodel.draft import Draft
from oarlock.writers.pdmodel.workarounds.int8 import is_right_on_x86
from oarlock.writers.pdmodel.workarounds.site import Site

_Test = Callable[[Site, Draft], object]
_AS_FLOATS = "on integers, which it takes as float32"
_LITE_DTYPES = ("float32", "int32", "int64", "bool", "int8", "uint8")


def _always(op: Site, d: Draft) -> bool:
    return True


def _has(*slots: str) -> _Test:
    return lambda op, d: op.inputs.keys() & set(slots)


def _is_unsafe_matmul(op: Site, d: Draft) -> bool:
    batches = [(op.expected_dims(op.operand(slot)) or ())[:-2] for slot in "xy"]
    ones = [[size == 1 for size in batch] for batch in batches]
    return op.dtype.kind == "i" or (all(batches) and ones[0] != ones[1])


def _counts_uneven_padding(op: Site, d: Draft) -> bool:
    is_plain = not (op.attr("adaptive") or op.attr("global_pooling") or op.attr("exclusive"))
    is_uneven = op.attr("padding_algorithm") == "SAME" or op.attr("ceil_mode")
    return is_plain and op.attr("pooling_type") == "avg" and bool(is_uneven)


def _is_unsafe_int8(op: Site, d: Draft) -> bool:
    if op.producer_type(op.x).startswith("fake_quantize"):
        return True
    source = op.producers.get(op.operand("filter"))
    if not source or source.type != "dequantize_linear" or op.producer_type(op.x) != source.type:
        return False
    stored = d.weights.get(source.inputs["X"][0])
    after = op.readers.get(op.outputs["output"][0], [])
    if [reader.type for reader in after] == ["elementwise_add"]:
        after = op.readers.get(after[0].writes()[0], [])
    may_fuse = any(reader.type != "assign" for reader in after)  # It drops most activations.
    return stored is not None and (may_fuse or not is_right_on_x86(stored, op.attr("groups")))


# For some ops: when they go wrong, and how.
_ONEDNN_FAULTS: list[tuple[str, _Test, str]] = [
    ("fusion_gru fusion_lstm", _has("h0"), "with an initial state"),
    ("pool2d", _counts_uneven_padding, "where an average counts uneven padding"),
]
_LITE_FAULTS: list[tuple[str, _Test, str]] = [
    ("conv2d depthwise_conv2d", _is_unsafe_int8, "on x86, in int8"),
    ("correlation", _always, "at the borders"),
    ("crop_tensor", lambda op, d: -1 in op.attr("shape"), "with -1 in its shape"),
    ("ctc_align", lambda op, d: op.dtype != np.int64, "in its dtype"),
    ("elementwise_mod", lambda op, d: op.dtype == FLOAT32, "on floats"),
    ("flip unbind", lambda op, d: op.dtype == np.int32, _AS_FLOATS),
    ("unstack", lambda op, d: op.dtype == np.int64, _AS_FLOATS),
    ("pad3d roll top_k_v2 tril_triu", lambda op, d: op.dtype.kind == "i", _AS_FLOATS),
    ("gaussian_random", _has("shapetensor", "shapetensorlist"), "with a computed shape"),
    ("generate_proposals generate_proposals_v2", _always, "in which boxes it keeps and clips"),
    ("grid_sampler", lambda op, d: op.attr("mode") == "nearest", "halfway between two pixels"),
    ("matmul matmul_v2", _is_unsafe_matmul, "on integers, or where leading axes broadcast"),
    ("max_pool2d_with_index", lambda op, d: op.is_read("mask"), "in its indices"),
    ("pad3d", lambda op, d: min(op.attr("paddings"), default=0) < 0, "with negative paddings"),
    (
        "pool2d",
        lambda op, d: op.attr("adaptive") and op.attr("pooling_type") == "max",
        "on x86, for an adaptive maximum",
    ),
    ("rnn", lambda op, d: op.is_read("state"), "on x86, in its last state"),
    ("softmax", lambda op, d: d.types[op.x].dims is None, "on x86, where its rank can vary"),
    ("split", _has("axistensor", "sectionstensorlist"), "with computed sections or axis"),
    (
        "strided_slice",
        lambda op, d: min(op.attr("strides"), default=-1) < 0,
        "where it goes backward",
    ),
    ("tensor_array_to_tensor", lambda op, d: op.is_read("outindex"), "in its sizes"),
    ("uniform_random", lambda op, d: op.attr("diag_num"), "on its diagonal"),
    ("unsqueeze2", _has("axestensor", "axestensorlist"), "with computed axes"),
]


def notes_on(op: Site, d: Draft) -> Iterator[str]:
    if op.result is None:
        return
    operands = (x for names in op.inputs.values() for x in names if x in d.types)
    dtypes = {op.dtype.name, *(d.dtype(x).name for x in operands)}
    for name in sorted(dtypes.difference(_LITE_DTYPES)):
        yield f"Paddle Lite cannot compute in {name}, and may not say so"
    for runtime, faults in (("Paddle Lite", _LITE_FAULTS), ("Paddle with oneDNN", _ONEDNN_FAULTS)):
        for op_types, test, how in faults:
            if op.type in op_types.split() and test(op, d):
                yield f"on {runtime}, {op.type} can be wrong {how}"
