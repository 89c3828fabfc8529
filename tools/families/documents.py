"""Cases for the families that read documents. Settings are as published, with smaller sizes."""

import json
from functools import partial

import cv2
import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from families.case import IMAGENET, Case, detection_settings, listed_settings, patches, size_of

DECODE = {"DecodeImage": {"channel_first": False, "img_mode": "BGR"}}
NORMALIZE = {"NormalizeImage": {**IMAGENET, "order": "hwc", "scale": "1./255."}}
REGIONS = ["text", "image", "table", "inline_formula", "reference", "header", "seal", "doc_title"]


def layout(random, number, with_masks=False):
    height, width = [(400, 300), (260, 500), (333, 333), (40, 600)][number % 4]
    count = [12, 40, 0, 1][number] if number < 4 else 25
    starts = random.uniform(-0.05, 0.9, (count, 2))
    boxes = np.hstack([starts, starts + random.uniform(0, 0.45, (count, 2))])
    repeats = len(boxes[4::5])
    boxes[4::5] = boxes[3::5][:repeats] + random.normal(0, 0.02, (repeats, 4))
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 0.03)  # PaddleX fails on a flat one
    classes = random.integers(-1, len(REGIONS), count)
    scores = random.uniform(0.4, 1, count)
    if count and number % 2:  # a whole scan, taken for an image
        boxes[0], classes[0], scores[0] = (0, 0.1 * random.random(), 1.01, 1), 1, 0.9
    order = [random.permutation(count)]
    if not with_masks:
        order = [order[0] // 3, random.random(count)]
    rows = np.column_stack([classes, scores, boxes * ([width, height] * 2), *order])
    outputs = [rows.astype(np.float32), np.array([count], np.int32)]
    if with_masks:
        masks = [_region_mask(random, box * 24, 24) for box in boxes]
        outputs.append(np.array(masks, np.int32).reshape(count, 24, 24))
    steps = [
        {"type": "Resize", "interp": 2, "keep_ratio": False, "target_size": [96, 96]},
        {"type": "NormalizeImage", "mean": [0.0] * 3, "std": [1.0] * 3, "norm_type": "none"},
        {"type": "Permute"},
    ]
    settings = detection_settings(f"PP-DocLayoutV{2 + with_masks}", "DETR", steps, REGIONS)
    return Case("layout_analysis", settings, patches(random, (height, width)), lambda _: outputs)


def unordered_layout(random, number):
    """The layout models before V2 are plain detectors."""
    case = layout(random, number)
    rows, count = case.run(None)
    rows = rows[np.argsort(-rows[:, 1]), :6]
    case.settings["Global"]["model_name"] = "PP-DocLayout_plus-L"
    return Case("object_detection", case.settings, case.image, lambda _: [rows, count])


REFINEMENTS = [
    {"layout_nms": True},
    {"layout_merge_bboxes_mode": "large"},
    {"layout_unclip_ratio": 1.25},
    {"layout_merge_bboxes_mode": "small", "layout_unclip_ratio": [0.75, 1.5]},
    {"layout_merge_bboxes_mode": {0: "large", 1: "union", 3: "large"}},
    {"layout_merge_bboxes_mode": {0: "small", 2: "small", 5: "large"}, "layout_nms": True},
    {"layout_unclip_ratio": {0: [1.5, 0.5], 2: [1.125, 2.0]}},
    {"layout_nms": True, "layout_merge_bboxes_mode": "large", "layout_unclip_ratio": 1.1},
]


def refined_layout(random, number, make):
    """Crowded with boxes that nearly match or lie in each other, some of them formulas."""
    case = make(random, 4 + number)
    rows = case.run(None)[0]
    sizes = np.tile(rows[5:15, 4:6] - rows[5:15, 2:4], 2)
    rows[15:, 2:6] = rows[5:15, 2:6] + sizes * random.uniform(0, 0.3, (10, 1)) * [1, 1, -1, -1]
    rows[15::2, 0] = rows[5:15:2, 0]
    rows[15::4, 0] = 3
    case.settings["label_list"] = [name.removeprefix("inline_") for name in REGIONS]
    case.settings |= REFINEMENTS[number % len(REFINEMENTS)]
    return case


def _region_mask(random, box, side):
    """Empty, full, slanted, round or ragged."""
    mask, kind = np.zeros((side, side), np.uint8), random.integers(6)
    shape = (box[:2] + box[2:]) / 2, abs(box[2:] - box[:2]) * 0.9, random.uniform(-30, 30)
    if kind == 1:
        mask[:] = 1
    elif kind == 2:
        cv2.fillPoly(mask, [cv2.boxPoints(shape).astype(np.int32)], 1)
    elif kind == 3:
        cv2.ellipse(mask, shape, 1, -1)
    elif kind > 3:
        mask = cv2.blur(random.random((side, side)), (3, 3)) > 0.45
    return mask


TOKENS = [
    "<thead>",
    "</thead>",
    "<tbody>",
    "</tbody>",
    "<tr>",
    "</tr>",
    "<td>",
    "<td",
    ">",
    "</td>",
]
TOKENS += [f' {axis}span="{count}"' for axis in ("col", "row") for count in range(2, 21)]


def table_settings(name, side, merges=True):
    resize = {"max_len": side} | ({"resize_bboxes": True} if "NeXt" in name else {})
    steps = {
        **DECODE,
        "TableLabelEncode": {"loc_reg_num": 8, "merge_no_span_structure": merges},
        "TableBoxEncode": {"in_box_format": "xyxyxyxy", "out_box_format": "xyxyxyxy"},
        "ResizeTableImage": resize,
        **NORMALIZE,
        "PaddingTableImage": {"size": [side, side]},
        "ToCHWImage": None,
        "KeepKeys": {"keep_keys": ["image", "structure", "bboxes", "bbox_masks", "shape"]},
    }
    decode = {"name": "TableLabelDecode", "merge_no_span_structure": merges}
    return listed_settings(name, steps, decode | {"character_dict": TOKENS})


def table(random, number):
    name, merges = ["SLANet", "SLANet_plus", "SLANeXt_wired"][number % 3], number % 8 != 5
    size = [2 * n + 20 for n in size_of(random, number)]
    cell = ["<td></td>"] if merges else ["<td>", "</td>"]
    tokens = ["sos"] * (number % 2)
    for _ in range(0 if number == 4 else random.integers(1, 4)):
        span = ["<td", *random.choice(TOKENS[10:], random.integers(1, 3)), ">", "</td>"]
        tokens += ["<tr>", *cell, *span, *cell, "</tr>"]
    tokens += [] if number == 3 else ["eos", "eos", "<tr>", *cell]
    known = [token for token in TOKENS if token != "<td>"] + cell if merges else TOKENS
    classes = [["sos", *known, "eos"].index(token) for token in tokens]
    scores = np.eye(50)[classes] * random.uniform(0.5, 1, (len(tokens), 1))
    starts = random.uniform(0, 0.7, (len(tokens), 1, 2))
    corners = starts + random.uniform(0.2, 0.3, (len(tokens), 4, 2)) * [
        [0, 0],
        [1, 0],
        [1, 1],
        [0, 1],
    ]
    outputs = [np.float32([corners.reshape(-1, 8)]), np.float32([scores])]
    starts = random.integers(0, np.subtract(size[::-1], 10), (12, 2))
    boxes = np.hstack([starts, starts + random.integers(4, 11, (12, 2))]).tolist()
    lines = [(box, f"line {i}") for i, box in enumerate(boxes)]
    settings, image = table_settings(name, 40, merges), patches(random, size)
    return Case("table_structure_recognition", settings, image, lambda _: outputs, lines)


def real_tables(run):
    """Ruled tables: wide, tall, and with a heading across the top."""
    for rows, columns, has_heading in [(4, 3, False), (12, 2, False), (5, 5, True)]:
        image, lines = np.full((rows * 50 + 40, columns * 170 + 40, 3), 255, np.uint8), []
        for row, column in np.ndindex(rows, columns):
            span = columns if has_heading and row == 0 else 1
            if span > 1 and column:
                continue
            x, y, text = 20 + column * 170, 20 + row * 50, f"Item {row}.{column}"
            cv2.rectangle(image, (x, y), (x + 170 * span, y + 50), (0, 0, 0), 2)
            x += 20 + 85 * (span - 1)
            cv2.putText(image, text, (x, y + 33), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (0, 0, 0), 2)
            lines.append(([x - 2, y + 12, x + 120, y + 38], text))
        settings = table_settings("SLANet_plus", 488)
        yield Case("table_structure_recognition", settings, image, run, lines)


FORMULAS = [
    r"\frac { a b } { 2 } + \alpha x _ { 1 } ^ { 2 } \leq \int f ( t ) d t",
    r"\mathrm { m a x } \ x \quad \operatorname* { l i m } _ { n \to \infty } 1 0",
    r"\text { 面积 } S = \pi r ^ { 2 } \text{若 x } " + '"y" \uff08 1 \uff09 \u2019 &lt; é',
    r"\mathrm { \Delta t \mu m } + \beta _ { k } \Delta",
    "",
    r"\begin{array} { c c } a & b \\ c  &   d \end{array} " + "\n x ",
]


def _tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=130, special_tokens=["<s>", "<pad>", "</s>", "<unk>"], show_progress=False
    )
    tokenizer.train_from_iterator(FORMULAS, trainer)
    tokenizer.add_special_tokens(["[START_REF]"])
    tokenizer.add_tokens(["null", "若 x"])
    return tokenizer


def formula(random, number):
    tokenizer = _tokenizer()
    if number < len(FORMULAS):
        text = FORMULAS[number]
    else:
        words = " ".join(FORMULAS).split(" ")
        pieces = [words[start : start + 6] for start in random.integers(len(words), size=4)]
        text = [" ", " null [START_REF] "][number % 2].join(map(" ".join, pieces))
    numbers = [0, *tokenizer.encode(text).ids, 9999, 3] + ([] if number == 1 else [2, 20, 1, 1])
    stored = json.loads(tokenizer.to_str())
    added = {str(token["id"]): dict(token) for token in stored["added_tokens"]}
    for token in added.values():
        del token["id"]
    files = {
        "fast_tokenizer_file": stored,
        "tokenizer_config_file": {"added_tokens_decoder": added},
    }
    is_unimernet = number % 2
    steps = {
        "UniMERNetImgDecode": {"input_size": [24, 84] if is_unimernet else [40, 40]},
        "UniMERNetTestTransform": None,
        "UniMERNetImageFormat" if is_unimernet else "LatexImageFormat": None,
        "UniMERNetLabelEncode": {"max_seq_len": 1024, "rec_char_dict_path": "tokenizer"},
        "KeepKeys": {"keep_keys": ["image", "label", "attention_mask"]},
    }
    name = "UniMERNet" if is_unimernet else "PP-FormulaNet_plus-S"
    settings = listed_settings(name, steps, {"name": "UniMERNetDecode", "character_dict": files})
    margins = [*random.integers(0, 20, (2, 2)), (0, 0)]
    image = np.pad(patches(random, size_of(random, number)), margins, constant_values=250)
    image = np.full_like(image, 200) if number == 4 else image
    return Case("formula_recognition", settings, image, lambda _: [np.array([numbers])])


def unwarping(random, number):
    image, settings = (
        patches(random, size_of(random, number)),
        {"Global": {"model_name": "UVDoc"}},
    )
    return Case("image_unwarping", settings, image, lambda x: [x[0][..., ::-1] * np.float32(0.9)])


def seals(random, number):
    def run(inputs):
        height, width = inputs[0].shape[2:]
        chances = np.zeros((height, width), np.float32)
        for _ in range(0 if number == 3 else 4):
            center = random.integers((width, height)).tolist()
            axes, start = random.integers(4, 45, 2).tolist(), random.uniform(0, 360)
            end, level = start + random.uniform(10, 420), random.uniform(0.5, 1)
            cv2.ellipse(chances, center, axes, 0, start, end, level, int(random.integers(1, 9)))
        return [chances[None, None]]

    steps = {**DECODE, "DetLabelEncode": None, "DetResizeForTest": {"resize_long": 96}}
    steps |= {**NORMALIZE, "ToCHWImage": None, "KeepKeys": {"keep_keys": ["image", "shape"]}}
    decode = {"name": "DBPostProcess", "thresh": 0.2, "box_thresh": 0.6, "max_candidates": 1000}
    decode |= {"unclip_ratio": [0.5, 2.5][number % 2], "box_type": "poly"}
    settings = listed_settings("PP-OCRv4_mobile_seal_det", steps, decode)
    size = [(45, 70), (83, 38), (150, 130), (50, 50)][number % 4]
    return Case("text_detection", settings, patches(random, size), run)


CASES = {
    "refined_layout": partial(refined_layout, make=layout),
    "refined_objects": partial(refined_layout, make=unordered_layout),
    "layout": layout,
    "layout_masks": lambda random, number: layout(random, number, with_masks=True),
    "layout_unordered": unordered_layout,
    "table": table,
    "formula": formula,
    "unwarping": unwarping,
    "seals": seals,
}
