"""Writes small model files field by field, from the formats' descriptions."""

import io
import json
import struct
import tarfile

import numpy as np

CODES = {"bool": 0, "int16": 1, "int32": 2, "int64": 3, "float32": 5, "int8": 21, "bfloat16": 22}
CODES["float8_e4m3fn"] = 32


def varint(number):
    number &= (1 << 64) - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, list):
        return b"".join(field(number, item) for item in value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def tensor_description(dtype, dims):
    return field(1, CODES[str(dtype)]) + field(2, list(dims))


def var(name, dims=(), dtype="float32", persistable=False, lod_level=0, kind=7):
    tensor = field(3, field(1, tensor_description(dtype, dims)) + field(2, lod_level))
    return field(1, name) + field(2, field(1, kind) + tensor) + field(3, persistable)


def attribute(name, value):
    if isinstance(value, bytes):  # its type and value, already encoded
        return field(1, name) + value
    kind = (type(value[0]), list) if isinstance(value, list) else type(value)
    code, number = {
        int: (0, 3), float: (1, 4), str: (2, 5), bool: (6, 10),
        (int, list): (3, 6), (float, list): (4, 7), (str, list): (5, 8),
    }[kind]  # fmt: skip
    return (
        field(1, name)
        + field(2, 8 if name == "sub_block" else code)
        + field(12 if name == "sub_block" else number, value)
    )


def op(op_type, inputs, outputs, **attrs):
    def slots(named):
        return [field(1, slot) + field(2, names.split()) for slot, names in named.items()]

    attributes = [attribute(name, value) for name, value in attrs.items()]
    return (
        field(1, slots(inputs))
        + field(2, slots(outputs))
        + field(3, op_type)
        + field(4, attributes)
    )


def program(inputs, ops, outputs, variables=(), blocks=(), version=2006002):
    """`inputs` maps names to dims or to an array like them. `blocks` are lists of ops."""
    declared = [
        var(name, like.shape, like.dtype) if isinstance(like, np.ndarray) else var(name, like)
        for name, like in inputs.items()
    ]
    feeds = [op("feed", {"X": "feed"}, {"Out": n}, col=i) for i, n in enumerate(inputs)]
    fetches = [op("fetch", {"X": n}, {"Out": "fetch"}, col=i) for i, n in enumerate(outputs)]
    # Reversed, since only `col` gives the order.
    root = field(3, declared + list(variables)) + field(4, feeds[::-1] + ops + fetches[::-1])
    encoded = [field(1, 0) + field(2, -1) + root]
    encoded += [field(1, i) + field(2, 0) + field(4, inner) for i, inner in enumerate(blocks, 1)]
    return field(1, encoded) + field(4, field(1, version))


def record(array):
    description = tensor_description(array.dtype, array.shape)
    return struct.pack("<IQIi", 0, 0, 0, len(description)) + description + array.tobytes()


def weights(arrays):
    """The declarations of named weights, and their joined file."""
    declared = [var(name, a.shape, a.dtype, persistable=True) for name, a in arrays.items()]
    return declared, b"".join(record(arrays[name]) for name in sorted(arrays))


def pir_op(name, operands=(), results=(), regions=None, **attrs):
    """`results` maps ids to dims. An attribute is (kind, value), or its whole JSON."""
    encoded = {
        "#": name,
        "I": [{"%": number} for number in operands],
        "O": [{"%": number, "TT": pir_type(dims)} for number, dims in dict(results).items()],
        "A": [
            {"N": n, "AT": a if isinstance(a, dict) else {"#": a[0], "D": a[1]}}
            for n, a in attrs.items()
        ],
    }
    if regions:
        encoded["regions"] = [{"blocks": [{"args": [], "ops": ops}]} for ops in regions]
    return encoded


def pir_type(dims):
    return {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, dims, "NCHW", [], 0]}


def pir_parameter(name, number, dims):
    return {"#": "p", "A": [0, 1, 1, name], "O": {"%": number, "TT": pir_type(dims)}}


def pir_program(ops, result, version=4):
    """Value 1 is the input x."""
    data = pir_op("1.data", results={1: [-1, 2]})
    fetch = pir_op("1.fetch", [result], col=("0.a_i32", 0))
    for named, name in ((data, "x"), (fetch, "y")):
        named["A"].append({"N": "name", "AT": {"#": "0.a_str", "D": name}})
    block = {"args": [], "ops": [data, *ops, fetch]}
    header = {"magic": "pir", "version": version}
    return json.dumps({"base_code": header, "program": {"regions": [{"blocks": [block]}]}}).encode()


def tar(members, compression=""):
    """A member's content is bytes, or the text of a symbolic link's target."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            if isinstance(content, str):
                header.type, header.linkname, content = tarfile.SYMTYPE, content, b""
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return buffer.getvalue()


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


# y = x + w, in both formats.
W = np.array([1.5, -2], "float32")
DECLARED, PARAMS = weights({"w": W})
ADD = op("elementwise_add", {"X": "x", "Y": "w"}, {"Out": "y"})
PDMODEL = program({"x": [-1, 2]}, [ADD], ["y"], DECLARED)
JSON = pir_program([pir_parameter("w", 2, [2]), pir_op("1.add", [1, 2], {3: [-1, 2]})], 3)
PAIR = {"inference.pdmodel": PDMODEL, "inference.pdiparams": PARAMS}
