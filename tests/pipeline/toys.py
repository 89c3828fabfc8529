"""Models without weights, so simple that their results can be worked out by hand."""

from pathlib import Path

import numpy as np
from google.protobuf.wrappers_pb2 import BytesValue
from PIL import Image

from model import handmade
from oarlock.formats.schema import message_class

SHAPES = Path(__file__).parents[2] / "examples" / "shapes"
IMAGE = [-1, 3, -1, -1]
RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)

# Paddle's number for each type of attribute, and its field.
_ATTRIBUTES = {int: (0, "i"), float: (1, "f"), bool: (6, "b")}
_LIST_ATTRIBUTES = {int: (3, "ints"), float: (4, "floats")}


def save_model(folder, inputs, ops, outputs, yml=None, yml_name="inference.yml", lod_level=0):
    """Each op is its type, its inputs by slot, its result's name and its attributes."""
    program = message_class("Program")()
    program.version.number = 2_006_002
    block = program.blocks.add()
    feeds = [("feed", {"X": "feed"}, name, {"col": i}) for i, name in enumerate(inputs)]
    fetches = [("fetch", {"X": name}, "fetch", {"col": i}) for i, name in enumerate(outputs)]
    for name, dims in {**{op[2]: [-1] for op in ops}, **inputs, **outputs}.items():
        declared = block.vars.add(name=name).type
        declared.kind, declared.tensor.tensor.dtype = 7, 5
        declared.tensor.lod_level = lod_level
        declared.tensor.tensor.dims.extend(dims)
    for kind, slots, result, attributes in [*feeds, *ops, *fetches]:
        op = block.ops.add(type=kind)
        op.outputs.add(name="Out", arguments=[result])
        for slot, names in slots.items():
            op.inputs.add(name=slot, arguments=names.split())
        for name, value in attributes.items():
            is_list = isinstance(value, list)
            number, field = (
                _LIST_ATTRIBUTES[type(value[0])] if is_list else _ATTRIBUTES[type(value)]
            )
            op.attrs.add(name=name, type=number, **{field: value})
    folder.mkdir(parents=True)
    # A block starts with its number, which Oarlock's schema leaves out; so frame it by hand.
    framed = BytesValue(value=b"\x08\x00" + block.SerializeToString())
    program.ClearField("blocks")
    data = framed.SerializeToString() + program.SerializeToString()
    (folder / "inference.pdmodel").write_bytes(data)
    if yml is not None:
        (folder / yml_name).write_text(yml, "utf-8")
    return folder


def scale(source, result, factor=1.0, bias=0.0):
    return "scale", {"X": source}, result, {"scale": factor, "bias": bias, "bias_after_scale": True}


def reduce(kind, source, result, axes, keep):
    return kind, {"X": source}, result, {"dim": axes, "keep_dim": keep, "reduce_all": False}


def echo(folder, yml=None, dims=IMAGE, **options):
    """Gives back its input, so that `--raw` shows how an image was prepared."""
    return save_model(folder, {"x": dims}, [scale("x", "y")], {"y": dims}, yml, **options)


def ink_detector(folder, yml=None):
    """Marks each pixel that has a dark channel as text."""
    ops = [
        reduce("reduce_min", "x", "darkest", [1], True),
        scale("darkest", "ink", -50.0),
        ("sigmoid", {"X": "ink"}, "map", {}),
    ]
    return save_model(folder, {"x": IMAGE}, ops, {"map": [-1, 1, -1, -1]}, yml)


TIED = 5000.0  # a sharpness at which scores tie both ways up, so that a classifier decides


def color_reader(folder, yml=None, sharpness=50.0):
    """Reads the middle of a column as class 1, 2 or 3 if only that channel is lit, else blank."""
    ops = [
        ("slice", {"Input": "x"}, "rows", {"axes": [2], "starts": [22], "ends": [26]}),
        reduce("reduce_mean", "rows", "column", [2], False),
        reduce("reduce_mean", "column", "grey", [1], True),
        scale("grey", "blank", 1.0, 0.6),
        ("concat", {"X": "blank column"}, "both", {"axis": 1}),
        ("transpose", {"X": "both"}, "steps", {"axis": [0, 2, 1]}),
        scale("steps", "sharp", sharpness),
        ("softmax", {"X": "sharp"}, "scores", {"axis": -1}),
    ]
    return save_model(folder, {"x": [-1, 3, 48, -1]}, ops, {"scores": [-1, -1, 4]}, yml)


def fixed_detector(folder, rows, yml):
    """Finds `rows` in the resized image, and gives back its two inputs about geometry."""
    values = np.ravel(rows).astype(float).tolist()
    ops = [
        (
            "assign_value",
            {},
            "rows",
            {"dtype": 5, "shape": [*np.shape(rows)], "fp32_values": values},
        ),
        scale("im_shape", "extent"),
        scale("scale_factor", "factor"),
    ]
    inputs = {"im_shape": [-1, 2], "image": IMAGE, "scale_factor": [-1, 2]}
    outputs = {"rows": [-1, 6], "extent": [-1, 2], "factor": [-1, 2], "image": IMAGE}
    return save_model(folder, inputs, ops, outputs, yml, "infer_cfg.yml")


def image(path, size=(8, 6), color=RED, patches=()):
    """`size` is width, then height. A patch is a color and its left, top, right and bottom."""
    drawn = Image.new("RGB", size, color)
    for fill, box in patches:
        drawn.paste(fill, box)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    drawn.save(path)
    return path


# Bfloat16 has 8 significant bits, so it rounds each of these to 1.
NEARLY_ONES = np.full((16, 64), 1 + 2**-10, np.float32)
SUMS = {"float32": 64 + 2**-4, "bfloat16": 64}


def summer(folder):
    """Multiplies by a matrix of ones, so that each result is a row's sum."""
    product = handmade.op("matmul_v2", {"X": "x", "Y": "w"}, {"Out": "y"})
    weights = {"w": np.ones((64, 64), np.float32)}
    program, params = handmade.files({"x": ("float32", (-1, 64))}, [product], "y", weights)
    folder.mkdir(parents=True)
    (folder / "inference.pdmodel").write_bytes(program)
    (folder / "inference.pdiparams").write_bytes(params)
    return folder
