"""The `PostProcess` section that PaddleClas and PaddleOCR write for PaddleX."""

from __future__ import annotations

from oarlock.errors import UnsupportedError
from oarlock.pipeline.configuration.fields import Fields
from oarlock.pipeline.configuration.tokenizer import read_vocabulary
from oarlock.pipeline.postprocessing import Postprocessor
from oarlock.pipeline.postprocessing.classes import Classes
from oarlock.pipeline.postprocessing.features import Features
from oarlock.pipeline.postprocessing.formula import Formula
from oarlock.pipeline.postprocessing.seals import Seals
from oarlock.pipeline.postprocessing.table import Table
from oarlock.pipeline.postprocessing.text import Text
from oarlock.pipeline.postprocessing.text_boxes import TextBoxes

ATTRIBUTE_STEPS = ("PersonAttribute", "VehicleAttribute", "TableAttribute")


def read_decoder(root: Fields, steps: list[Fields]) -> Postprocessor | None:
    """PaddleOCR names its step in a field, and PaddleClas by a key."""
    post = root.section("PostProcess")
    if not post.names():
        return None
    if post.has("name"):
        fields = post
        fields.name = post.text("name")
    elif post.has("main_indicator"):  # the other steps only save files
        fields = post.section(post.text("main_indicator"))
    else:
        fields = post.section(post.names()[0])
        post.refuse_unread()
    # Files elsewhere on the author's disk are never opened; `--labels` takes their place.
    fields.skip("class_id_map_file", "character_dict_path", "rec_char_dict_path")
    postprocessor: Postprocessor
    if fields.name in ("Topk", "ClsPostProcess"):
        postprocessor = Classes(fields.labels("label_list"), fields.count("topk", 1))
    elif fields.name == "MultiLabelThreshOutput":
        postprocessor = Classes(fields.labels("label_list"), None, fields.number("threshold"))
    elif fields.name in ATTRIBUTE_STEPS:
        # Each attribute has a threshold of its own or competes in a group, so all are listed.
        fields.skip(*(key for key in fields.names() if key.endswith("threshold")))
        postprocessor = Classes(fields.labels("label_list"), None)
    elif fields.name == "CTCLabelDecode":
        fields.skip("use_space_char")  # the number of classes tells
        postprocessor = Text(fields.labels("character_dict"))
    elif fields.name == "DBPostProcess":
        kind = Seals if fields.choice("box_type", "quad", "poly") == "poly" else TextBoxes
        fields.skip("max_candidates")  # no line is dropped for being one too many
        postprocessor = kind(
            pixel_threshold=fields.number("thresh", 0.3),
            threshold=fields.number("box_thresh", 0.6),
            unclip_ratio=fields.number("unclip_ratio", 2.0),
            dilate=fields.flag("use_dilation", False),
            score_outline=fields.choice("score_mode", "fast", "slow") == "slow",
        )
    elif fields.name == "TableLabelDecode":
        postprocessor = _table(fields, root.section("Global").text("model_name", ""), steps)
    elif fields.name == "UniMERNetDecode":
        postprocessor = Formula(read_vocabulary(fields.section("character_dict")))
    elif fields.name == "NormalizeFeatures":
        postprocessor = Features()
    else:
        raise UnsupportedError(f"the postprocessing step {fields.name} is not supported")
    fields.refuse_unread()
    return postprocessor


def _table(fields: Fields, model_name: str, steps: list[Fields]) -> Table:
    def is_set(key: str) -> bool:
        return any(step.flag(key, False) for step in steps)

    # Corners are fractions of the padded input if training resized them. Published files do not
    # all say so, and PaddleX takes it of each but the first SLANet.
    of_input = model_name != "SLANet" if model_name else is_set("resize_bboxes")
    whole_cells = fields.flag("merge_no_span_structure", is_set("merge_no_span_structure"))
    return Table(fields.labels("character_dict"), whole_cells, "input" if of_input else "image")
