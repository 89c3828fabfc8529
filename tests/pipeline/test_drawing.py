"""`draw_text` and `font`."""

import io

import numpy as np
import pytest
from PIL import Image

from oarlock import Pipeline
from oarlock.errors import InputError
from oarlock.pipeline.options import PipelineOptions
from oarlock.pipeline.outputs import fonts
from oarlock.pipeline.outputs.draw import encode_preview, paint
from oarlock.pipeline.outputs.transcript import transcript
from pipeline import pages, toys

pytest.importorskip("cv2")
pytest.importorskip("fontTools")

ACROSS = [[20, 20], [220, 20], [220, 70], [20, 70]]


def font_file(path, shapes):
    """Each character is a rectangle from the baseline, of the given height in an em of 1,000."""
    from fontTools.fontBuilder import FontBuilder
    from fontTools.pens.ttGlyphPen import TTGlyphPen

    glyphs = {".notdef": TTGlyphPen(None).glyph()}
    for character, height in shapes.items():
        pen = TTGlyphPen(None)
        pen.moveTo((0, 0))
        for point in [(0, height), (1000, height), (1000, 0)]:
            pen.lineTo(point)
        pen.closePath()
        glyphs[f"u{ord(character):05X}"] = pen.glyph()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap(dict(zip(map(ord, shapes), list(glyphs)[1:])))
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupPost()
    builder.save(path)
    return str(path)


def ink(text, corners, font=None):
    page = transcript((240, 240), [{"text": text, "corners": corners}], font)
    return np.asarray(page.convert("L")) < 140


def heights(inked):
    """Of the runs of columns, from the left."""
    counts = [int(count) for count in inked.sum(axis=0) if count]
    return [count for i, count in enumerate(counts) if i == 0 or count != counts[i - 1]]


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The only folder of fonts."""
    monkeypatch.setattr(fonts, "_FOLDERS", (str(tmp_path),))
    caches = fonts._installed, fonts._fallback
    for cache in caches:
        cache.cache_clear()
    yield tmp_path
    for cache in caches:
        cache.cache_clear()


def test_each_script_takes_an_installed_font_that_has_it(installed):
    (installed / "a.ttf").write_text("not a font")
    font_file(installed / "b.ttf", {"字": 500})
    font_file(installed / "c.TTF", {"ж": 250})
    # The line is 50 pixels high, so an em is 40.
    assert heights(ink("字ж字", ACROSS)) == [20, 10, 20]


def test_the_named_font_comes_first(installed, tmp_path_factory):
    font_file(installed / "b.ttf", {"字": 500, "ж": 500})
    named = font_file(tmp_path_factory.mktemp("own") / "own.ttf", {"字": 250, "a": 750})
    assert heights(ink("字жa", ACROSS, named)) == [10, 20, 30]


def test_right_to_left_text_starts_at_the_right(installed):
    font_file(installed / "b.ttf", {"\u05d0": 250, "\u05d1": 500})
    font_file(installed / "c.ttf", {"\u05d2": 750})
    assert heights(ink("\u05d0\u05d1\u05d2", ACROSS)) == [30, 20, 10]


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_text_turns_with_its_line(tmp_path, turns):
    font, corners = font_file(tmp_path / "f.ttf", {"a": 250, "b": 750}), ACROSS
    for _ in range(turns):
        corners = [[240 - y, x] for x, y in corners]
    assert heights(np.rot90(ink("ab", corners, font), turns)) == [10, 30]


def test_vertical_chinese_stays_upright(tmp_path):
    font = font_file(tmp_path / "f.ttf", {"一": 250})
    inked = ink("一一一", [[20, 20], [70, 20], [70, 170], [20, 170]], font)
    assert (heights(inked), heights(inked.T)) == ([3 * 10], [40])


def test_long_text_shrinks_to_its_box(tmp_path):
    inked = ink("a" * 10, ACROSS, font_file(tmp_path / "f.ttf", {"a": 500}))
    assert (
        heights(inked) == [10] and inked.any(axis=0).sum() == inked[:, 20:220].any(0).sum() == 200
    )


def test_the_text_is_beside_the_boxes(tmp_path):
    models, page = pages.reader(tmp_path), pages.drawn(pages.stacked("rg"))
    font = font_file(tmp_path / "f.ttf", dict.fromkeys("rg", 500))
    drawing = Pipeline(*models, draw_text=True, font=font, engine="reference")(page)["drawing"]
    assert drawing.size == (640, 256) and drawing.getpixel((40, 32)) == toys.RED
    # The line's middle is at 60, 30.
    assert max(drawing.getpixel((320 + 60, 32))) < 40
    assert drawing.getpixel((320 + 60, 100)) == toys.WHITE


def test_words_and_blocks_are_outlined_in_colors_of_their_own():
    word = {"text": "a", "corners": [[30, 20], [90, 20], [90, 70], [30, 70]]}
    block = {"type": "paragraph", "box": [10, 15, 230, 90]}
    record = {"lines": [{"text": "a", "corners": ACROSS, "words": [word]}], "blocks": [block]}
    image = paint(np.full((100, 240, 3), 255, np.uint8), record, PipelineOptions())
    assert len({image.getpixel((x, 45)) for x in (10, 20, 30, 50)}) == 4


def test_what_cannot_be_drawn_is_refused(oarlock, tmp_path):
    with pytest.raises(InputError, match="needs a recognizer"):
        Pipeline(toys.SHAPES, draw_text=True)
    detector, recognizer = pages.reader(tmp_path)
    with pytest.raises(InputError, match=r"cannot load 'none\.ttf'"):
        Pipeline(detector, recognizer, draw=True, font="none.ttf")
    image = toys.image(tmp_path / "a.png")
    refused = oarlock("run", detector, image, "--then", recognizer, "--draw-text", status=1)
    assert "--draw FOLDER" in refused.err


def test_the_preview_of_a_cutout_stays_transparent():
    preview = Image.open(io.BytesIO(encode_preview(Image.new("RGBA", (40, 3200), (9, 9, 9, 0)))))
    assert preview.size == (20, 1600) and preview.getpixel((5, 5))[3] == 0
