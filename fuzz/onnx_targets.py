"""ONNX, from the standard's node tests: the bytes of files, and graphs changed node by node."""

import random
import struct
import zlib
from functools import cache

import numpy as np
import onnx
from onnx import helper, numpy_helper
from targets import NUMBERS, REALS, SEED_BYTES, Target, any_dims, any_value

import oarlock
from frontends.onnx.standard import standard_cases, with_free_sizes, with_tensor_ports
from oarlock.frontends.onnx.registry import onnx_rules

DTYPES = ["bool", "int8", "uint8", "int32", "int64", "float16", "float32", "float64"]


@cache
def cases():
    found = []
    for case in map(with_tensor_ports, standard_cases()):
        try:
            oarlock.load(case.model.SerializeToString())
        except oarlock.OarlockError:
            continue
        if "_expanded" not in case.name and sum(x.nbytes for x in case.inputs) < SEED_BYTES:
            found.append(with_free_sizes(case))
    return found


def run_graph(data):
    """The first four bytes pick a model and an engine, and each further four seed one change."""
    number, is_native = divmod(int.from_bytes(data[:4], "little"), 2)
    case = cases()[number % len(cases())]
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    for start in range(4, min(len(data), 20), 4):
        dice = random.Random(zlib.crc32(data[start : start + 4]))
        dice.choice(CHANGES)(model, dice.choice(list(nodes_of(model.graph))), dice)
    loaded = oarlock.load(model.SerializeToString())
    predictor = loaded.compile("native" if is_native else "reference", threads=1)
    predictor.run({info.name: x for info, x in zip(loaded.inputs, case.inputs)}, timeout=1)


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def change_attribute(model, node, dice):
    known = onnx.defs.get_schema(node.op_type).attributes if onnx.defs.has(node.op_type) else {}
    name = dice.choice(sorted(known) or ["axis"])
    old = next((each for each in node.attribute if each.name == name), None)
    like = None if old is None else helper.get_attribute_value(old)
    value = any_value(dice, like if isinstance(like, int | float | list) else dice.choice([0, [0]]))
    if old is not None:
        node.attribute.remove(old)
    try:
        node.attribute.append(helper.make_attribute(name, value))
    except (TypeError, ValueError):  # a list that is empty or mixed
        return


def change_operand(model, node, dice):
    names = ["", *(x.name for x in (*model.graph.input, *model.graph.initializer))]
    side = dice.choice([node.input, node.input, node.output])
    place = dice.randrange(len(side) + 1)
    side[:] = [*side[:place], *dice.choices(names, k=dice.randrange(2)), *side[place + 1 :]]


def change_type(model, node, dice):
    node.op_type = dice.choice(sorted(onnx_rules()))


def change_opset(model, node, dice):
    model.opset_import[0].version = dice.randrange(7, 30)


def change_weight(model, node, dice):
    if model.graph.initializer:
        tensor = dice.choice(model.graph.initializer)
        old = numpy_helper.to_array(tensor)
        dims = dice.choice([old.shape, old.shape, any_dims(dice)])
        dtype = dice.choice([old.dtype, old.dtype, dice.choice(DTYPES)])
        new = np.full(dims, dice.choice(NUMBERS + REALS)).astype(dtype)
        tensor.CopyFrom(numpy_helper.from_array(new, tensor.name))


CHANGES = [*[change_attribute, change_weight] * 4, change_operand, change_type, change_opset]
ONNX_TARGETS = {
    "onnx-files": Target(
        oarlock.load, lambda: [case.model.SerializeToString() for case in cases()[::4]]
    ),
    "onnx-graphs": Target(
        run_graph, lambda: [struct.pack("<II", n, n) for n in range(2 * len(cases()))]
    ),
}
