"""Small models written out by hand, whose answers plain NumPy can give."""

import struct

import numpy as np

from oarlock.formats.program import DTYPES
from oarlock.formats.schema import message_class

CODES = {dtype.name: code for code, dtype in DTYPES.items()}
ATTRIBUTES = {int: (0, "i"), float: (1, "f"), str: (2, "s"), list: (3, "ints"), bool: (6, "b")}


def op(op_type, inputs, outputs, **attrs):
    def slots(named):
        return [{"name": slot, "arguments": names.split()} for slot, names in named.items()]

    def attribute(name, value):
        code, field = (8, "block") if name == "sub_block" else ATTRIBUTES[type(value)]
        return {"name": name, "type": code, field: value.encode() if field == "s" else value}

    attributes = [attribute(*pair) for pair in attrs.items()]
    return {
        "type": op_type,
        "inputs": slots(inputs),
        "outputs": slots(outputs),
        "attrs": attributes,
    }


def files(inputs, ops, outputs, weights=None, body=None, inner=""):
    """A .pdmodel's bytes and its weights'. An input is (dtype, dims) or (dtype, dims, levels)."""

    def variable(name, dtype, dims, levels=0, persistable=False):
        tensor = {"tensor": {"dtype": CODES[dtype], "dims": dims}, "lod_level": levels}
        return {"name": name, "type": {"kind": 7, "tensor": tensor}, "persistable": persistable}

    weights = dict(sorted((weights or {}).items()))
    variables = [variable(name, *declared) for name, declared in inputs.items()]
    variables += [variable(name, w.dtype.name, w.shape, 0, True) for name, w in weights.items()]
    variables += [variable(name, "float32", [-1]) for name in inner.split()]
    feeds = [op("feed", {}, {"Out": name}, col=n) for n, name in enumerate(inputs)]
    fetches = [op("fetch", {"X": name}, {}, col=n) for n, name in enumerate(outputs.split())]
    blocks = [{"vars": variables, "ops": feeds + ops + fetches}] + ([{"ops": body}] if body else [])
    program = b"".join(_field(1, _block(*pair)) for pair in enumerate(blocks))
    program += message_class("Program")(version={"number": 2_006_002}).SerializeToString()
    return program, b"".join(map(_record, weights.values())) or None


def _block(index, contents):
    # The reader's schema leaves out the index, which every real block starts with.
    return bytes([8, index]) + message_class("Block")(**contents).SerializeToString()


def _field(number, data):
    return bytes([number << 3 | 2, len(data) & 127 | 128, len(data) >> 7]) + data


def _record(array):
    tensor = message_class("Tensor")(dtype=CODES[array.dtype.name], dims=array.shape)
    description = tensor.SerializeToString()
    return struct.pack("<IQIi", 0, 0, 0, len(description)) + description + array.tobytes()


def whole_numbers(seed, *shape):
    """Sums of their products are exact in float32, whatever the order."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float32)


def echo(dtype="float32", dims=(-1, 3), levels=0):
    return files({"x": (dtype, dims, levels)}, [], "x")


FILTER = whole_numbers(0, 16, 3, 3, 3)


def convolution():
    window = {"strides": [1, 1], "paddings": [0, 0], "dilations": [1, 1], "groups": 1}
    ops = [
        op("conv2d", {"Input": "x", "Filter": "w"}, {"Output": "c"}, **window),
        op("relu", {"X": "c"}, {"Out": "y"}),
    ]
    return files({"x": ("float32", (-1, 3, 8, 8))}, ops, "y", {"w": FILTER})


def convolved(x):
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
    return np.maximum(np.einsum("nchwij,ocij->nohw", windows, FILTER), 0)


def count_to_ten():
    """Adds `step` to `x` until it reaches 10, which a step of 0 never does."""
    compare = op("less_than", {"X": "x", "Y": "ten"}, {"Out": "go"})
    loop = op("while", {"X": "x step ten", "Condition": "go"}, {"Out": "x go"}, sub_block=1)
    body = [op("elementwise_add", {"X": "x", "Y": "step"}, {"Out": "x"}), compare]
    inputs = {"x": ("float32", (1,)), "step": ("float32", (1,))}
    return files(inputs, [compare, loop], "x", {"ten": np.float32([10])}, body)


def sum_of_sequences(levels=1):
    pool = op("sequence_pool", {"X": "x"}, {"Out": "y"}, pooltype="SUM")
    return files({"x": ("float32", (-1, 1), levels)}, [pool], "y")
