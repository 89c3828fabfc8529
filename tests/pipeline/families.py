"""What tools/families/record.py recorded of PaddleX, and models that replay it."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save_model
from PIL import Image

cv2 = pytest.importorskip("cv2")

RECORDED = Path(__file__).parent / "paddlex"


def trained(name):
    folder = Path(__file__).parents[3] / "shared" / "corpus" / "trained" / name
    if not folder.is_dir():
        pytest.skip("needs the corpus")
    return folder


def _release(version):
    return tuple(map(int, version.split(".")[:2]))


@cache
def recordings(family):
    """Where OpenCV's release matters, those for the latest that is not above the installed one."""
    by_release = {_release(path.stem.split("@")[1]): path for path in RECORDED.glob(f"{family}@*")}
    reached = [release for release in by_release if release <= _release(cv2.__version__)]
    path = (
        by_release[max(reached or [min(by_release)])] if by_release else RECORDED / f"{family}.npz"
    )
    with np.load(path) as stored:
        return json.loads(
            stored["cases"].item(),
            object_hook=lambda value: stored[value["array"]] if "array" in value else value,
        )


def replaying(
    folder, outputs, yml, inputs=("image",), channels=3, yml_name="inference.yml", widths=()
):
    """A model that gives `outputs` for any image. Their first dim is declared open."""
    dims = {"image": ["n", channels, "h", "w"], "im_shape": ["n", 2], "scale_factor": ["n", 2]}
    dims |= {name: ["n", width] for name, width in dict(widths).items()}
    types = {name: TensorProto.INT32 if name == "im_size" else TensorProto.FLOAT for name in inputs}
    graph = helper.make_graph(
        [
            helper.make_node("Constant", [], [f"y{i}"], value=numpy_helper.from_array(output))
            for i, output in enumerate(outputs)
        ],
        "replay",
        [helper.make_tensor_value_info(name, types[name], dims[name]) for name in inputs],
        [
            helper.make_tensor_value_info(
                f"y{i}", helper.np_dtype_to_tensor_dtype(output.dtype), [None, *output.shape[1:]]
            )
            for i, output in enumerate(outputs)
        ],
    )
    folder = Path(folder)
    folder.mkdir()
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    save_model(model, folder / "inference.onnx")
    if yml is not None:
        (folder / yml_name).write_text(yml, "utf-8")
    return folder


def lay_out(case, **changes):
    """A recorded case's model and image, in the current folder."""
    inputs = ["im_shape", "image", "scale_factor"] if len(case["inputs"]) > 1 else ["image"]
    channels = case["inputs"][inputs.index("image")].shape[1]
    Image.fromarray(case["picture"]).save("image.png")
    given = {"outputs": case["outputs"], "yml": case["yml"], **changes}
    return replaying("model", inputs=inputs, channels=channels, **given), "image.png"
