"""Toy models and pages in gray, as OCRmyPDF's previews are. They count the marks along a line.

A line is a gray band. A mark is black in the band's upper part only, so upside down it is none.
"""

from PIL import Image

from pipeline import pages, toys

PITCH, HEIGHT = 40, 20


def models(folder, letter="x"):
    ops = []
    for name, row in (("upper", 18), ("lower", 29)):
        ops += [
            (
                "slice",
                {"Input": "x"},
                f"{name}s",
                {"axes": [2], "starts": [row], "ends": [row + 1]},
            ),
            toys.reduce("reduce_mean", f"{name}s", name, [1], False),
        ]
    ops += [
        toys.scale("upper", "upper_dark", -1.0, -0.65),
        toys.scale("lower", "lower_light", 1.0, 0.65),
        ("concat", {"X": "upper_dark lower_light"}, "both", {"axis": 1}),
        toys.reduce("reduce_min", "both", "mark", [1], True),
        toys.scale("mark", "blank", -1.0),
        ("concat", {"X": "blank mark"}, "classes", {"axis": 1}),
        ("transpose", {"X": "classes"}, "steps", {"axis": [0, 2, 1]}),
        toys.scale("steps", "sharp", 50.0),
        ("softmax", {"X": "sharp"}, "scores", {"axis": -1}),
    ]
    shapes = {"x": [-1, 3, 48, -1]}, {"scores": [-1, -1, 2]}
    yml = pages.READER % f"'{letter}'"
    return {
        "detector": toys.ink_detector(folder / "det"),
        "recognizer": toys.save_model(folder / "rec", shapes[0], ops, shapes[1], yml),
        "classifier": pages.line_classifier(folder / "cls"),
    }


def drawn(counts, vertical=False):
    """`vertical` writing is in columns, whose marks are read both upright and on their sides."""
    page = Image.new("L", (480, 320), 255)
    for row, count in enumerate(counts):
        top = 60 + 70 * row
        page.paste(90, (60, top, 60 + count * PITCH, top + HEIGHT))
        for left in range(60, 60 + count * PITCH, PITCH):
            page.paste(0, (left + 18, top, left + 26, top + 7))
            if vertical:
                page.paste(0, (left + 6, top + 7, left + 19, top + 13))
    return page.rotate(-90, expand=True) if vertical else page
