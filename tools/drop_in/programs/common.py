"""What the programs share. It also runs on Python 3.7, for Paddle 1.8."""

import json
import sys
from pathlib import Path

CORPUS = Path(sys.argv[1])
PAGE = str(CORPUS / "page.png")


def lines_of_page():
    """Three lines of different widths, and one of them upside down."""
    import cv2

    page = cv2.imread(PAGE)
    lines = [page[15:65, 20:650], page[546:596, 20:710], page[1290:1340, 20:400]]
    return [line.copy() for line in (*lines, lines[1][::-1, ::-1])]


def save(**results):
    text = json.dumps(results, default=lambda array: array.tolist())
    Path("results.json").write_text(text, "utf-8")
