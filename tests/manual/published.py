"""Toys that stand in for the published models and the user's files that examples name."""

import re

import pytest

from pipeline import pages, toys


def _family(name, inputs=("image",)):
    def save(folder):
        from pipeline.families import recordings, replaying  # which skips a test without OpenCV

        case = recordings(name)[0]
        channels = case["inputs"][inputs.index("image")].shape[1]
        replaying(folder, case["outputs"], case["yml"], inputs, channels)

    return save


def _vision_language(folder):
    pytest.importorskip("tokenizers")
    from pipeline.scripted import scripted  # which needs the extra `test`

    scripted(folder)


def _page(path):
    pages.drawn(pages.stacked("rgb", "bg")).save(path)


def _folder_of_pages(folder):
    folder.mkdir()
    _page(folder / "a.png")


STAND_INS = {
    "PP-OCRv6_small_det": toys.ink_detector,
    "PP-OCRv6_small_rec": lambda folder: toys.color_reader(folder, pages.READER % "b, g, r"),
    "PP-OCRv5_mobile_det": toys.ink_detector,
    "PP-OCRv5_mobile_rec": lambda folder: toys.color_reader(folder, pages.READER % "b, g, r"),
    "PP-LCNet_x0_25_textline_ori": pages.line_classifier,
    "ch_PP-OCRv4_det_infer": toys.ink_detector,
    "ch_PP-OCRv4_rec_infer": toys.color_reader,
    "ppocr_keys_v1.txt": lambda path: path.write_text("b\ng\nr\n"),
    "PP-DocLayoutV3": _family("layout", ("im_shape", "image", "scale_factor")),
    "PaddleOCR-VL": _vision_language,
    "PaddleOCR-VL-1.6": _vision_language,
    "SLANet_plus": _family("slanet_plus"),
    "PP-FormulaNet_plus-S": _family("formula"),
    "UVDoc": _family("unwarping"),
    "report.pdf": lambda path: pages.save_pdf(path, "rgb", "bg"),
    **dict.fromkeys(("page.png", "table.png", "formula.png"), _page),
    **dict.fromkeys(("scans", "bent"), _folder_of_pages),
}


def lay_out(folder, code):
    names = set(re.findall(r"[\w.-]+", code))
    if "ocr" in code:  # Without these folders, it would download the default models.
        names |= {"PP-OCRv6_small_det", "PP-OCRv6_small_rec", "PP-LCNet_x0_25_textline_ori"}
    if "PaddleOCR-VL-1.6" in names:
        names.add("PP-DocLayoutV3")
    for name in STAND_INS.keys() & names:
        STAND_INS[name](folder / name)
