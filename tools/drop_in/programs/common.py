"""What the programs share. It also runs on Python 3.7, for Paddle 1.8."""

import json
import sys
from pathlib import Path

CORPUS = Path(sys.argv[1])
PAGE = str(CORPUS / "page.png")
WIDTH, HEIGHT, MARGIN = 170, 50, 20  # of a ruled table's cells


def lines_of_page():
    """Three lines of different widths, and one of them upside down."""
    import cv2

    page = cv2.imread(PAGE)
    lines = [page[15:65, 20:650], page[546:596, 20:710], page[1290:1340, 20:400]]
    return [line.copy() for line in (*lines, lines[1][::-1, ::-1])]


def laid_out(case):
    """The folder that a user would hold of a corpus model."""
    sys.path.append(str(CORPUS))
    from corpus import Case

    return Case(CORPUS / case).lay_out(Path(Path(case).name))


def write_settings(path, settings):
    import yaml

    path.write_text(yaml.safe_dump(settings), "utf-8")
    return str(path)


def images():
    """A folder of two images of different sizes, of seeded noise."""
    import cv2
    import numpy as np

    Path("pictures").mkdir()  # The recorded results hold this name.
    for seed, size in enumerate([(320, 240), (200, 300)]):
        colors = np.random.RandomState(seed).randint(0, 256, (120, 160, 3)).astype(np.uint8)
        cv2.imwrite(f"pictures/{seed}.png", cv2.resize(colors, size))
    return "pictures"


def ruled_table(rows, columns):
    """An image, and each cell's text as OCR would give it."""
    import cv2
    import numpy as np

    image = np.full((rows * HEIGHT + 2 * MARGIN, columns * WIDTH + 2 * MARGIN, 3), 255, np.uint8)
    cells = []
    for row, column in np.ndindex(rows, columns):
        x, y, text = MARGIN + column * WIDTH, MARGIN + row * HEIGHT, f"Item {row}.{column}"
        cv2.rectangle(image, (x, y), (x + WIDTH, y + HEIGHT), (0, 0, 0), 2)
        cv2.putText(image, text, (x + 20, y + 33), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (0, 0, 0), 2)
        left, right, top, bottom = x + 18, x + 140, y + 12, y + 38
        cells.append([[[left, top], [right, top], [right, bottom], [left, bottom]], text, 1.0])
    return image, cells


def save(**results):
    text = json.dumps(results, default=lambda array: array.tolist())
    Path("results.json").write_text(text, "utf-8")
