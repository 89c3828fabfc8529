"""PaddleOCR-VL through `run`, `ocr` and `Pipeline`."""

import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from PIL import Image, ImageDraw

from formats import mock_hub
from oarlock import OarlockError, Pipeline
from oarlock.pipeline.configuration.processor import Question
from oarlock.pipeline.postprocessing.generated import answer
from oarlock.pipeline.tasks.vision_language.regions import by_columns
from pipeline import toys
from pipeline.scripted import END, scripted
from record_checkpoints import IMAGE, IMAGE_SIZES, RECORDED, SMALL_VL, noisy_image
from seeded_checkpoints import write_checkpoint, write_processor

pytest.importorskip("tokenizers")
pytest.importorskip("cv2")
TEXT = r"If \(a_1<b\) costs $5"
TABLE = '<table><tr><td colspan="2">A&amp;B</td></tr><tr><td>=1</td><td></td></tr></table>'
LABELS = ["text", "doc_title", "table", "display_formula", "image", "header", "inline_formula"]
WHITE = np.full((60, 90, 3), 255, np.uint8)


@pytest.fixture(scope="module")
def vl(tmp_path_factory):
    return scripted(tmp_path_factory.mktemp("vl"))


def layout(folder, *regions):
    """Each region is a label and a box."""
    rows = [[LABELS.index(label), 0.9, *box] for label, box in regions] or [[0, 0, 0, 0, 9, 9]]
    yml = f"{{arch: YOLO, Preprocess: [{{type: Permute}}], label_list: {LABELS}}}"
    return toys.fixed_detector(folder, rows, yml)


def page(*printed):
    image = Image.new("RGB", (800, 1000), "white")
    for left, top, right, bottom in printed:
        for y in range(top, bottom - 11, 14):
            ImageDraw.Draw(image).text((left, y), "Harbor " * ((right - left) // 40), "black")
    return image


@pytest.mark.parametrize(
    ("task", "key", "expected"),
    [
        ("text", "text", TEXT),
        ("table", "html", TABLE),
        ("formula", "latex", "x^2"),
        ("chart", "text", "Year | Tons"),
        ("Seal", "text", "Harbor"),
    ],
)
def test_each_task_has_its_prompt_and_its_result(oarlock, vl, task, key, expected):
    image = toys.image("a.png")
    assert oarlock("run", vl, image, "--task", task).out == f"a.png\n  {expected}\n"
    (record,) = oarlock("run", vl, image, "--task", task, "--json", "--fast").records
    assert (record[key], record["finish_reason"], "warning" in record) == (expected, "stop", False)


def test_a_table_is_saved_as_csv_and_a_job_resumes(oarlock, vl):
    oarlock("run", vl, toys.image("a.png"), "--task", "table", "-o", "a.csv")
    assert Path("a.csv").read_text("utf-8-sig").splitlines() == ["A&B,", "'=1,"]
    oarlock("run", vl, "a.png", "-o", "a.jsonl")
    oarlock("run", vl, "a.png", toys.image("b.png"), "-o", "a.jsonl", "--resume")
    assert Path("a.jsonl").read_text().count(json.dumps(TEXT)) == 2
    other = oarlock("run", vl, "a.png", "--task", "seal", "-o", "a.jsonl", "--resume", status=1)
    assert "task was not set and is seal" in other.err


def test_the_record_says_why_an_answer_was_stopped(tmp_path):
    model = scripted(tmp_path, {"OCR:": ["So ", "on ", "and ", "on "]})
    with pytest.warns(UserWarning, match="repeated itself"):
        record = Pipeline(model)(WHITE)
    assert (record["text"], record["finish_reason"]) == ("So on and", "repetition")
    with pytest.warns(UserWarning, match="max_new_tokens"):
        record = Pipeline(model, max_new_tokens=4)(WHITE)
    assert (record["text"], record["finish_reason"]) == ("So on and on", "length")


def test_a_page_becomes_markdown(oarlock, vl, tmp_path):
    regions = [
        ("display_formula", (420, 400, 700, 450)),
        ("table", (420, 200, 700, 380)),
        ("image", (100, 500, 380, 700)),
        ("text", (100, 200, 380, 480)),
        ("inline_formula", (120, 220, 160, 240)),
        ("header", (100, 20, 400, 40)),
        ("doc_title", (100, 100, 700, 150)),
    ]
    page().save("a.png")
    oarlock(
        "ocr", "a.png", "--models", vl, "--layout", layout(tmp_path / "l", *regions), "-o", "a.md"
    )
    text = r"If $a_1< b$ costs \$5"
    rows = ['<tr><td colspan="2">A&amp;B</td></tr>', "<tr><td>=1</td><td></td></tr>"]
    assert Path("a.md").read_text().split("\n\n") == [
        f"# {text}",
        text,
        "![](a_figures/page1-figure-100x500.png)",
        "\n".join(["<table>", *rows, "</table>"]),
        "$$ x^2 $$\n",
    ]


@pytest.mark.parametrize(
    ("regions", "expected"),
    [
        ([], ["paragraph", "paragraph"]),
        ([("text", (100, 600, 700, 700))], ["paragraph", "paragraph"]),
        ([("text", (100, 200, 700, 375)), ("text", (100, 600, 700, 700))], ["paragraph"] * 2),
        ([("image", (90, 190, 710, 710))], ["figure", "paragraph"]),
        (
            [("header", (100, 200, 700, 400)), ("table", (100, 600, 700, 700))],
            ["paragraph", "table"],
        ),
    ],
)
def test_print_is_read_whatever_the_layout_model_says(vl, tmp_path, regions, expected):
    image = page((100, 200, 700, 400), (100, 600, 700, 700))
    blocks = Pipeline.ocr(vl, layout=layout(tmp_path / "l", *regions))(image)["blocks"]
    assert [block["type"] for block in blocks] == expected
    unread = np.asarray(image.convert("L")) < 128
    for left, top, right, bottom in (block["box"] for block in blocks if block["text"]):
        unread[top:bottom, left:right] = False
    assert not unread.any()


def test_a_folder_gets_markdown(oarlock, vl, tmp_path):
    page((100, 200, 700, 400)).save("a.png")
    oarlock("ocr", "a.png", "--models", vl, "--layout", layout(tmp_path / "l"), "-o", "out")
    assert Path("out/a.md").read_text() == "If $a_1< b$ costs \\$5\n"


def test_a_blank_page_is_not_put_to_the_model(vl, tmp_path):
    record = Pipeline(vl, layout=layout(tmp_path / "l"))(page())
    assert (record["text"], record["blocks"]) == ("", [])


def test_many_regions_are_read_in_batches(vl, tmp_path):
    regions = [(LABELS[n % 3], (100, 24 * n, 700, 24 * n + 20)) for n in range(40)]
    pipeline = pickle.loads(pickle.dumps(Pipeline(vl, layout=layout(tmp_path / "l", *regions))))
    texts = [block["text"] for block in pipeline(page())["blocks"]]
    assert texts == ([TEXT, TEXT, "A&B\n=1"] * 14)[:40]


def test_columns_are_read_in_turn_though_their_paragraphs_end_level():
    left, right = (0, 40), (50, 90)
    boxes = [(0, 0, 90, 8), *((a, y, b, y + 21) for a, b in (left, right) for y in (10, 30, 60))]
    boxes += [(0, 85, 90, 95), (0, 100, 40, 120), (50, 99, 90, 110)]
    order = np.random.default_rng(0).permutation(len(boxes))
    assert order[by_columns(np.array(boxes)[order])].tolist() == list(range(len(boxes)))


@pytest.mark.parametrize(
    ("otsl", "rows"),
    [
        (
            "<fcel>a<lcel><fcel>b<nl><ucel><xcel><fcel>c<nl>",
            ['<td rowspan="2" colspan="2">a</td><td>b</td>', "<td>c</td>"],
        ),
        ("<fcel>a<fcel><b><nl><fcel>c", ["<td>a</td><td>&lt;b&gt;</td>", "<td>c</td><td></td>"]),
        ("<fcel>a<nl><fcel>b<ecel><ecel><nl><ucel>", ["<td>a</td>", '<td rowspan="2">b</td>', ""]),
        ("<lcel><fcel>a<nl><ecel>b<fcel>c", ["<td></td><td>a</td>", "<td>b</td><td>c</td>"]),
        ("<fcel>a<lcel><nl><ucel><fcel>b", ['<td colspan="2">a</td>', "<td></td><td>b</td>"]),
        ("no tags", ["<td>no tags</td>"]),
        ("", []),
    ],
)
def test_otsl_gives_a_whole_grid_and_loses_no_text(otsl, rows):
    expected = "".join(f"<tr>{row}</tr>" for row in rows)
    assert answer(otsl, "table", "stop")["html"] == f"<table>{expected}</table>"


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("$$ a $$", "a"),
        (r"\(a\)", "a"),
        (r"\[a \\[2pt] b\]", r"a \\[2pt] b"),
        (r"\[a + ", "a +"),
        ("\\[a\\]\n\\[b\\]", r"\begin{gathered} a \\ b \end{gathered}"),
    ],
)
def test_a_formula_loses_only_its_delimiters(text, latex):
    assert answer(text, "formula", "stop")["latex"] == latex


def test_generated_text_is_not_markup(oarlock, tmp_path):
    text = r"<img src=x> [a](b) \(<img src=x> ![a](b) [c](d) <http://a.b>\)"
    model = scripted(tmp_path / "m", {"OCR:": [text, END]})
    oarlock("run", model, toys.image("a.png"), "-o", "a.md")
    (_, inline, _) = MarkdownIt().parse(Path("a.md").read_text())
    assert {token.type for token in inline.children} == {"text"}


def test_images_are_preprocessed_as_transformers_does(tmp_path):
    ids = write_processor(write_checkpoint(tmp_path, SMALL_VL), SMALL_VL)
    processor, expected = (
        Pipeline(tmp_path, engine="reference")._job.stages[0].processor,
        np.load(RECORDED),
    )
    for size in IMAGE_SIZES:
        feed = processor.feed([Question(noisy_image(size), "text")])
        np.testing.assert_array_equal(feed["image_grid_thw"], expected[f"{size} grid"])
        np.testing.assert_array_equal(
            feed["pixel_values"].ravel()[::997], expected[f"{size} pixels"]
        )
    image = [91, *[IMAGE] * (len(feed["pixel_values"]) // 4), 92]
    before, after = ("User:", " "), ("OCR:", "\n", "Assistant:", "\n")
    assert feed["input_ids"][0].tolist() == [1, *map(ids.get, before), *image, *map(ids.get, after)]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("tokenizer.json", None, "needs the model's tokenizer.json"),
        ("tokenizer.json", "{", "tokenizer.json is damaged"),
        ("generation_config.json", None, "eos_token_id of the model's generation_config.json"),
        ("chat_template.jinja", "{% if", "chat_template.jinja cannot be used"),
        ("chat_template.jinja", "{{ messages.__class__.__name__ }}", "unsafe"),
        ("chat_template.jinja", "User:", "the image token, 90, once"),
        ("preprocessor_config.json", '{"do_center_crop": true}', "do_center_crop"),
        ("preprocessor_config.json", '{"max_pixels": 99}', "112,896 pixels at least, 99 at most"),
        ("preprocessor_config.json", '{"patch_size": 16}', "patch_size=16"),
    ],
)
def test_a_faulty_processor_is_named(tmp_path, name, text, words):
    path = scripted(tmp_path) / name
    path.write_text(text) if text else path.unlink()
    with pytest.raises(OarlockError, match=words):
        Pipeline(tmp_path)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--task", "classes"], "has the tasks text, table"),
        (["-o", "a.pdf"], "does not say where words are"),
        (["-o", "a.csv"], "give --task table"),
        (["--size", "32,32"], "--size is not for PaddleOCR-VL"),
    ],
)
def test_options_that_do_not_apply_are_refused(oarlock, vl, flags, words):
    assert words in oarlock("run", vl, toys.image("a.png"), *flags, status=1).err


def test_it_is_fetched_by_name_with_its_layout_model(child, vl, tmp_path):
    folders = {"PaddleOCR-VL-1.5": vl, "PP-DocLayoutV3": tmp_path / "PP-DocLayoutV3"}
    layout(folders["PP-DocLayoutV3"], ("text", (10, 10, 500, 90)))
    files = {path.name: path.read_bytes() for path in vl.iterdir()} | {"modeling.py": None}
    page().save("a.png")
    with mock_hub.serving({"PaddlePaddle/PaddleOCR-VL-1.5": files}) as hub:
        settings = mock_hub.environment(hub.server_port, tmp_path / "home", HF_HUB_OFFLINE="0")
        for _ in range(2):
            hub.asked.clear()
            done = child("ocr", "a.png", "--models", "paddleocr-vl-1.5", env=settings)
            assert done.out == f"{TEXT}\n", done.err
        assert not hub.asked


@pytest.mark.skipif(os.name == "nt", reason="it needs a terminal and a signal")
def test_progress_is_shown_and_ctrl_c_stops_an_answer(tmp_path):
    import pty

    # Seeded weights do not fall into a cycle, and cannot give this end token.
    write_processor(model := write_checkpoint(tmp_path / "m", SMALL_VL), SMALL_VL)
    (model / "generation_config.json").write_text('{"eos_token_id": 500}')
    command = [
        "run",
        model,
        toys.image(tmp_path / "a.png"),
        "--task",
        "table",
        "--max-new-tokens",
        10**9,
    ]
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-m", "oarlock", *map(str, command)],
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    )
    os.close(terminal)
    try:
        shown = b""
        while b"page 1 of 1, regions" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    finally:
        process.kill()
        os.close(screen)
