"""Draws docs/result.png: a tilted notice with the lines that Oarlock found, beside what it read.

python tools/documentation/readme_image.py PP-OCRv6_det_small.onnx PP-OCRv6_rec_small.onnx
"""

import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

import oarlock

TITLE = "Spring regatta, 14 March"
COLUMNS = (
    ("Eights launch at 08:30.", "Fours follow at 09:15.", "Entry costs $12 a seat."),
    ("High tide is at 10:42.", "Keep left of buoy 7.", "Call 555-0134 if late."),
)
SIZE = 760, 400
PAPER, DESK, INK = (250, 246, 235), (120, 132, 140), (35, 35, 45)


def notice():
    sheet = Image.new("RGB", (680, 290), PAPER)
    pen = ImageDraw.Draw(sheet)
    pen.text((340, 50), TITLE, INK, ImageFont.load_default(42), anchor="mm")
    for column, lines in enumerate(COLUMNS):
        for row, line in enumerate(lines):
            pen.text((35 + 345 * column, 110 + 54 * row), line, INK, ImageFont.load_default(26))
    photo = Image.new("RGB", SIZE, DESK)
    photo.paste(sheet, (40, 55))
    return photo.rotate(4, Image.Resampling.BICUBIC, fillcolor=DESK)


def main(detector, recognizer):
    pipeline = oarlock.Pipeline(detector, recognizer, columns=True, draw_text=True)
    image = pipeline(notice())["drawing"]
    image.quantize(128).save(Path(__file__).parents[2] / "docs" / "result.png", optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
