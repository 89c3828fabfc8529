"""Words and their places. The letters are black bars, so the true places are known."""

import numpy as np
import pytest

from oarlock import Pipeline
from oarlock.errors import InputError
from oarlock.pipeline.tasks.ocr.recognition import RecognizedText
from oarlock.pipeline.tasks.ocr.words import find_words
from oarlock.pipeline.text import word_spans
from pipeline import pages

pytest.importorskip("cv2")
LINE = np.array([(20, 26), (280, 26), (280, 54), (20, 54)], float)


def words(characters, lefts, paper=255, late=0, scores=None, right_to_left=None):
    """Each letter is 10 wide, from row 30 to 50. Its step is `late` pixels past its middle."""
    page = np.full((80, 300, 3), paper, np.uint8)
    for character, left in zip(characters, lefts):
        if character.strip():
            page[30:50, left : left + 10] = 255 - paper
    places = (np.array(lefts) + 5 + late - 20) / 260
    reading = RecognizedText(list(characters), places, np.array(scores or [1.0] * len(lefts)))
    return find_words(reading, page, LINE, right_to_left)


@pytest.mark.parametrize("paper", [255, 0])
@pytest.mark.parametrize("late", [-4, 0, 4])
def test_the_ink_settles_a_word_s_edges(paper, late):
    found = words("ab c", [40, 52, 66, 80], paper, late, [1, 0.5, 0.1, 0.8])
    assert [(word["text"], word["score"]) for word in found] == [("ab", 0.75), ("c", 0.8)]
    wanted = [[(a, 26), (b, 26), (b, 54), (a, 54)] for a, b in [(40, 62), (80, 90)]]
    np.testing.assert_allclose([word["corners"] for word in found], wanted, atol=1)


def test_a_chinese_character_is_a_word():
    found = words("中文ok", [40, 53, 70, 82])
    assert [word["text"] for word in found] == ["中", "文", "ok"]
    np.testing.assert_allclose([word["corners"][1][0] for word in found], [50, 63, 92], atol=1)


def test_hebrew_words_come_from_the_right():
    visual = "גד אב"[::-1]
    found = words(visual, [40, 52, 66, 80, 92], right_to_left=True)
    assert [(word["text"], word["corners"][0][0]) for word in found] == [("גד", 80), ("אב", 40)]


@pytest.mark.parametrize(
    ("characters", "wanted"),
    [
        (" a  bc ", ["a", "bc"]),
        (["a", "b ", "c"], ["ab ", "c"]),
        ("A股，3元", ["A", "股", "，", "3", "元"]),
        ("한국 사람", ["한국", "사람"]),
        ("", []),
    ],
)
def test_what_a_word_is(characters, wanted):
    assert ["".join(characters[a:b]) for a, b in word_spans(characters)] == wanted


@pytest.mark.parametrize("angle", [0, 90, 180, 270])
def test_words_turn_with_their_page(tmp_path, angle):
    detector, recognizer = pages.reader(tmp_path, "一二三")
    classifier = pages.line_classifier(tmp_path / "cls")
    page = pages.drawn(pages.stacked("rgbrgb", "bgrbgr"), angle=angle)
    record = Pipeline(detector, classifier, recognizer, words=True, engine="reference")(page)
    assert record["size"] == list(page.size)
    line = record["lines"][0]
    assert "".join(word["text"] for word in line["words"]) == line["text"] == "三二一三二一"
    corners = np.array([word["corners"] for word in line["words"]]) @ (1, 1j)
    along = corners / 1j ** (angle // 90)
    assert (along[:, 1].real > along[:, 0].real).all() and (
        along[:, 3].imag > along[:, 0].imag
    ).all()
    assert (np.diff(along[:, 0].real) > 0).all()


def test_words_need_a_recognizer(tmp_path):
    with pytest.raises(InputError, match="`words=` is for OCR"):
        Pipeline(pages.reader(tmp_path)[0], task="text-boxes", words=True)
