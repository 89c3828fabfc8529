"""Draws examples/notice.png, and docs/result.png with the text that Oarlock finds in it.

python tools/documentation/readme_image.py PP-OCRv6_det_small.onnx PP-OCRv6_rec_small.onnx
"""

import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

import oarlock

ROOT = Path(__file__).parents[2]
TITLE = "Spring regatta, 14 March"
COLUMNS = (
    (
        "Eights launch from the upper",
        "slip at 08:30, and the fours",
        "follow them at 09:15. Entry",
        "costs $12 a seat.",
    ),
    (
        "High tide is at 10:42, so all",
        "crews must keep well to the",
        "left of buoy 7 on the way",
        "down to the start.",
    ),
)
SIZE = 760, 400
PAPER, DESK, INK = (250, 246, 235), (120, 132, 140), (35, 35, 45)


def notice():
    sheet = Image.new("RGB", (680, 290), PAPER)
    pen = ImageDraw.Draw(sheet)
    pen.text((340, 50), TITLE, INK, ImageFont.load_default(42), anchor="mm")
    for column, lines in enumerate(COLUMNS):
        for row, line in enumerate(lines):
            pen.text((30 + 335 * column, 105 + 36 * row), line, INK, ImageFont.load_default(23))
    photo = Image.new("RGB", SIZE, DESK)
    photo.paste(sheet, (40, 55))
    return photo.rotate(4, Image.Resampling.BICUBIC, fillcolor=DESK)


def main(detector, recognizer):
    notice().quantize(64).save(path := ROOT / "examples" / "notice.png", optimize=True)
    pipeline = oarlock.Pipeline.ocr(detector=detector, recognizer=recognizer, draw_text=True)
    pipeline(path)["drawing"].quantize(128).save(ROOT / "docs" / "result.png", optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
