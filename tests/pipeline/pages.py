"""Pages of colored blocks for the toy models to read, as images, TIFF files and PDF files.

A letter is a block of red, green or blue. A black bar along a line's top shows which way is up.
"""

from pathlib import Path

from PIL import Image

from pipeline import toys

COLORS = {"r": toys.RED, "g": toys.GREEN, "b": toys.BLUE}
BLACK = (0, 0, 0)
LETTER, HEIGHT, BAR = 40, 20, 4
SIZE = 320, 256
ANGLES = """
PreProcess:
  transform_ops: [ResizeImage: {size: 32}, NormalizeImage: {mean: 0, std: 1}, ToCHWImage: ]
PostProcess: {Topk: {topk: 1, label_list: %s}}"""
READER = """
PreProcess:
  transform_ops: [DecodeImage: {img_mode: BGR}, RecResizeImg: {image_shape: [3, 48, 320]}]
PostProcess: {name: CTCLabelDecode, character_dict: [%s]}"""


def blocks(lines):
    """Each line is its text, its left and its top."""
    for text, left, top in lines:
        for number, letter in enumerate(text):
            start = left + number * LETTER
            yield COLORS[letter], (start, top, start + LETTER, top + HEIGHT)
        yield BLACK, (left, top, left + len(text) * LETTER, top + BAR)


def stacked(*texts):
    return [(text, 20, 20 + 50 * row) for row, text in enumerate(texts)]


def drawn(lines, size=SIZE, angle=0):
    """`angle` is how far clockwise the page lies."""
    page = Image.new("RGB", size, toys.WHITE)
    for color, box in blocks(lines):
        page.paste(color, box)
    return page.rotate(-angle, expand=True)


def save_tiff(path, *pages, **options):
    first, *rest = pages
    first.save(path, "TIFF", save_all=True, append_images=rest, **options)
    return path


def pdf_page(lines, size=SIZE, entries=""):
    """At 72 dpi, the same pixels as `drawn` gives."""
    marks = [
        f"{r / 255} {g / 255} {b / 255} rg {left} {size[1] - bottom} {right - left} {bottom - top}"
        " re f"
        for (r, g, b), (left, top, right, bottom) in blocks(lines)
    ]
    return f"/MediaBox [0 0 {size[0]} {size[1]}] {entries}", "\n".join(marks)


def pdf(*pages):
    """None stands for a page that is listed, but missing."""
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type /Catalog /Pages 2 0 R>>"]
    objects.append(f"<</Type /Pages /Kids [{kids}] /Count {len(pages)}>>")
    for page in pages:
        entries, marks = page or ("", "")
        sheet = f"<</Type /Page /Parent 2 0 R /Contents {len(objects) + 2} 0 R {entries}>>"
        objects += [
            sheet if page else "null",
            f"<</Length {len(marks)}>>\nstream\n{marks}\nendstream",
        ]
    text, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    count = len(objects) + 1
    trailer = f"trailer\n<</Size {count} /Root 1 0 R>>\nstartxref\n{len(text)}\n%%EOF\n"
    return f"{text}xref\n0 {count}\n{table}{trailer}".encode()


def save_pdf(path, *texts):
    """A page for each text, of one line."""
    Path(path).write_bytes(pdf(*(pdf_page(stacked(text)) for text in texts)))
    return path


def reader(folder, letters="bgr", **options):
    """A detector and a recognizer. `letters` are what it calls blue, green and red."""
    names = ", ".join(f"'{letter}'" for letter in letters)
    return toys.ink_detector(folder / "det"), toys.color_reader(
        folder / "rec", READER % names, **options
    )


def _darker_half(folder, halves, labels):
    """A classifier with a class for each half of the image, given as an axis and a start."""
    ops = []
    for number, (axis, start) in enumerate(halves):
        cut = {"axes": [axis], "starts": [start], "ends": [start + 16]}
        ops.append(("slice", {"Input": "x"}, f"half{number}", cut))
        ops.append(toys.reduce("reduce_mean", f"half{number}", f"light{number}", [1, 2, 3], True))
    lights = " ".join(f"light{number}" for number in range(len(halves)))
    ops += [
        ("concat", {"X": lights}, "lights", {"axis": 1}),
        toys.reduce("reduce_mean", "lights", "flat", [2, 3], False),
        toys.scale("flat", "scores", -1.0, 1.0),
    ]
    outputs = {"scores": [-1, len(halves)]}
    return toys.save_model(folder, {"x": toys.IMAGE}, ops, outputs, ANGLES % labels)


def line_classifier(folder):
    return _darker_half(folder, [(2, 0), (2, 16)], ["0_degree", "180_degree"])


def page_classifier(folder):
    """Takes the darkest side for the top. Its classes are not in the angles' order."""
    return _darker_half(folder, [(2, 0), (2, 16), (3, 0), (3, 16)], ["0", "180", "270", "90"])
