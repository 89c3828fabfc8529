"""Fills PaddleX's cache with every model that PP-StructureV3 would download. It needs real Paddle.

Text and tables' structure are read by the corpus's trained models. The others are toys, which give
the right answer for the page that this draws, whatever they see.
"""

import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import paddle
import yaml
from paddle.static import InputSpec
from PIL import Image

import paddlex_models
from common import CORPUS, HEIGHT, MARGIN, WIDTH, ruled_table, write_settings

CACHE = Path(os.environ["PADDLE_PDX_CACHE_HOME"], "official_models")
ROWS, COLUMNS = 4, 3
LINES = {"Race results": (60, 80, 1.6), "The crews rowed in this order.": (60, 160, 0.9)}
REGIONS = {
    "paragraph_title": [50, 30, 420, 100],
    "text": [50, 130, 520, 180],
    "table": [50, 220, 600, 460],
    "formula": [50, 500, 200, 560],
}
IMAGE = InputSpec([None, 3, None, None], "float32", "image")
GEOMETRY = [InputSpec([None, 2], "float32", name) for name in ("im_shape", "scale_factor")]


def draw_page():
    page = np.full((640, 660, 3), 255, np.uint8)
    for text, (x, y, size) in {**LINES, "x y": (70, 540, 1.2)}.items():
        cv2.putText(page, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, size, (0, 0, 0), 2)
    left, top, right, bottom = REGIONS["table"]
    page[top:bottom, left:right] = ruled_table(ROWS, COLUMNS)[0]
    Image.fromarray(page).save("report.pdf", resolution=144, quality=95)


def copy(folder, *names):
    settings = yaml.safe_load(Path(folder, "inference.yml").read_text("utf-8"))
    for name in names:
        shutil.copytree(folder, CACHE / name)
        write_settings(CACHE / name / "inference.yml", settings | {"Global": {"model_name": name}})


class Fixed(paddle.nn.Layer):
    def __init__(self, outputs):
        super().__init__()
        self.zero, self.outputs = self.create_parameter([1], is_bias=True), outputs

    def forward(self, image, im_shape=None, scale_factor=None):
        zero = self.zero * image.mean()
        if im_shape is not None:  # Paddle saves no unused input
            zero *= im_shape.mean() + scale_factor.mean()
        return [paddle.assign(x) + zero.astype(x.dtype.name) for x in self.outputs]


def toy(name, layer, settings, inputs=(IMAGE,)):
    network = paddle.jit.to_static(layer, list(inputs), full_graph=True)
    paddle.jit.save(network, str(CACHE / name / "inference"))
    write_settings(CACHE / name / "inference.yml", settings | {"Global": {"model_name": name}})


def detector(name, labels, found):
    """`found` are pairs of a class and a box."""
    rows = np.float32([[number, 0.9, *box] for number, box in found])
    resize = {"type": "Resize", "interp": 2, "keep_ratio": False, "target_size": [64, 64]}
    steps = [resize, {"type": "NormalizeImage", "norm_type": "none"}, {"type": "Permute"}]
    settings = {"Preprocess": steps, "label_list": labels, "arch": "DETR", "draw_threshold": 0.5}
    toy(name, Fixed([rows, np.int32([len(rows)])]), settings, [IMAGE, *GEOMETRY])


def classifier(name, labels):
    steps = [{"ResizeImage": {"size": 32}}, {"NormalizeImage": {}}, {"ToCHWImage": None}]
    decode = {"Topk": {"topk": 1, "label_list": labels}}
    settings = {"PreProcess": {"transform_ops": steps}, "PostProcess": decode}
    toy(name, Fixed([np.eye(len(labels), dtype=np.float32)[:1]]), settings)


def formula_reader(name):
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "x", "^", "y"]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    model = {"type": "BPE", "vocab": vocabulary, "merges": []}
    files = {
        "fast_tokenizer_file": {"model": model, "decoder": {"type": "Fuse"}},
        "tokenizer_config_file": {"added_tokens_decoder": {}},
    }
    steps = [{"UniMERNetImgDecode": {"input_size": [32, 32]}}, {"UniMERNetTestTransform": None}]
    steps += [{"LatexImageFormat": None}]
    decode = {"name": "UniMERNetDecode", "character_dict": files}
    settings = {"PreProcess": {"transform_ops": steps}, "PostProcess": decode}
    gray = InputSpec([None, 1, None, None], "float32", "image")
    toy(name, Fixed([np.int64([[4, 5, 6, 2]])]), settings, [gray])


draw_page()
copy(paddlex_models.text_detection()["model_dir"], "PP-OCRv5_server_det")
copy(paddlex_models.text_recognition()["model_dir"], "PP-OCRv5_server_rec")
copy(paddlex_models.table_structure()["model_dir"], "SLANet_plus", "SLANeXt_wired")
copy(CORPUS / "trained" / "pplcnet_textline_ori", "PP-LCNet_x1_0_textline_ori")
labels = [*REGIONS, *map(str, range(len(REGIONS), 20))]
detector("PP-DocLayout_plus-L", labels, enumerate(REGIONS.values()))
detector("PP-DocBlockLayout", ["Region"], [(0, [40, 20, 620, 580])])
corners = [(MARGIN + c * WIDTH, MARGIN + r * HEIGHT) for r, c in np.ndindex(ROWS, COLUMNS)]
cells = [(0, [x, y, x + WIDTH, y + HEIGHT]) for x, y in corners]
for kind in ("wired", "wireless"):
    detector(f"RT-DETR-L_{kind}_table_cell_det", ["cell"], cells)
classifier("PP-LCNet_x1_0_table_cls", ["wired_table", "wireless_table"])
classifier("PP-LCNet_x1_0_doc_ori", ["0", "90", "180", "270"])
formula_reader("PP-FormulaNet_plus-L")
toy("UVDoc", paddle.nn.PReLU(), {})  # which leaves an image as it is
