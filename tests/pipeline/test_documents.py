"""PDF and TIFF files through `oarlock run`. pypdf encrypted the two files in documents/."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, TiffImagePlugin

from oarlock.pipeline.inputs.pdf.document import Pdf
from oarlock.pipeline.runners.job import Runner
from pipeline import pages, toys

pytest.importorskip("cv2")
pytest.importorskip("pypdfium2")

ENCRYPTED = Path(__file__).parent / "documents"
TEXTS = ["rg", "gb", "br", "rb", "gr", "bg"]


@pytest.fixture
def read(oarlock, tmp_path):
    detector, recognizer = pages.reader(tmp_path / "models")

    def run(*arguments, dpi=72, status=0):
        options = ["--then", recognizer, "--engine", "reference", "--dpi", dpi]
        return oarlock("run", detector, *arguments, *options, status=status)

    return run


def gist(records):
    return [(record["input"], record.get("page"), record["text"]) for record in records]


def saved(path="out.jsonl"):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def tiff(path, *texts, **options):
    return pages.save_tiff(path, *(pages.drawn(pages.stacked(text)) for text in texts), **options)


@pytest.mark.parametrize(("save", "name"), [(pages.save_pdf, "a.pdf"), (tiff, "a.tif")])
def test_each_page_gives_a_record(read, save, name):
    save(name, *TEXTS)
    assert gist(read(name, "--json").records) == [(name, n, t) for n, t in enumerate(TEXTS, 1)]
    assert f"{name}, page 2\n" in read(name, "--pages", 2).out


def test_a_folder_gives_its_documents_and_its_images(read):
    Path("in").mkdir()
    pages.save_pdf("in/a.PDF", "rg")
    tiff("in/b.tiff", "gb")
    pages.save_pdf("in/c.png", "br", "rb")  # the content tells, not the name
    found = [(Path(name).name, *rest) for name, *rest in gist(read("in", "--json").records)]
    assert found == [
        ("a.PDF", 1, "rg"),
        ("b.tiff", None, "gb"),
        ("c.png", 1, "br"),
        ("c.png", 2, "rb"),
    ]


@pytest.mark.parametrize("start", [b"\xef\xbb\xbf", b"\r\n\r\n", b"<b>Notice</b>: no index\n"])
def test_text_before_a_pdf_changes_nothing(read, start):
    Path("a.pdf").write_bytes(start + pages.pdf(pages.pdf_page(pages.stacked("rg"))))
    assert gist(read("a.pdf", "--json").records) == [("a.pdf", 1, "rg")]


@pytest.mark.parametrize(
    ("typed", "chosen"),
    [
        ("2", [2]),
        ("5-", [5, 6]),
        ("4,1-2", [1, 2, 4]),
        (" 1 \u2013 2, 2, 6-99, ", [1, 2, 6]),
    ],
)
def test_pages_are_chosen_by_number(read, typed, chosen):
    pages.save_pdf("a.pdf", *TEXTS)
    records = read("a.pdf", "--json", "--pages", typed).records
    assert gist(records) == [("a.pdf", page, TEXTS[page - 1]) for page in chosen]


@pytest.mark.parametrize("typed", ["0", "3-2", "one", "", "1;2", "1.5"])
def test_pages_that_make_no_sense_are_refused(read, typed):
    pages.save_pdf("a.pdf", "rg")
    assert "--pages takes pages from 1 up" in read("a.pdf", "--pages", typed, status=1).err


def test_a_document_that_has_none_of_the_pages_is_reported(read):
    pages.save_pdf("a.pdf", "rg", "gb")
    assert "it ends at page 2" in read("a.pdf", "--pages", "3-", status=1).err


@pytest.mark.parametrize(
    ("dpi", "entries", "expected"),
    [
        (72, "", lambda page: page),
        (144, "", lambda page: page.resize((640, 512), Image.Resampling.NEAREST)),
        (72, "/Rotate 90", lambda page: page.rotate(-90, expand=True)),
        (72, "/CropBox [0 156 200 256]", lambda page: page.crop((0, 0, 200, 100))),
    ],
)
def test_a_page_has_the_pixels_that_a_viewer_shows(arrays, tmp_path, dpi, entries, expected):
    lines = pages.stacked("rg", "b")
    Path("a.pdf").write_bytes(pages.pdf(pages.pdf_page(lines, entries=entries)))
    got = arrays(toys.echo(tmp_path / "echo"), "a.pdf", "--rgb", "--dpi", dpi)
    assert list(got) == ["1/y"]
    assert np.array_equal(got["1/y"][0].transpose(1, 2, 0) * 255, expected(pages.drawn(lines)))


def test_the_default_is_200_dpi(arrays, tmp_path):
    Path("a.pdf").write_bytes(pages.pdf(pages.pdf_page([], (72, 36))))
    assert arrays(toys.echo(tmp_path / "echo"), "a.pdf", "--rgb")["1/y"].shape == (1, 3, 100, 200)


def test_each_page_of_a_tiff_has_its_own_size_and_kind_of_pixel(arrays, tmp_path):
    frames = (
        Image.new("1", (3, 2), 1),
        Image.new("RGB", (1, 4), toys.RED),
        Image.new("L", (2, 2), 51),
    )
    pages.save_tiff("a.tif", *frames)
    got = arrays(toys.echo(tmp_path / "echo"), "a.tif", "--rgb")
    assert [(x.shape[2:], (x[0, :, 0, 0] * 255).round().tolist()) for x in got.values()] == [
        ((2, 3), [255, 255, 255]),
        ((4, 1), [255, 0, 0]),
        ((2, 2), [51, 51, 51]),
    ]


def test_a_thumbnail_in_a_tiff_is_no_page(read):
    with TiffImagePlugin.AppendingTiffWriter("a.tif", new=True) as file:
        for text, subfile_type in [("rg", 2), ("b", 1), ("gb", 2)]:
            pages.drawn(pages.stacked(text)).save(file, "TIFF", tiffinfo={254: subfile_type})
            file.newFrame()
    assert gist(read("a.tif", "--json").records) == [("a.tif", 1, "rg"), ("a.tif", 2, "gb")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"%PDF-1.7\nnothing more", "the PDF is damaged"),
        (pages.pdf(), "has no pages"),
        (pages.pdf(pages.pdf_page([]))[:90], "the PDF is damaged"),
        ((ENCRYPTED / "locked.pdf").read_bytes(), "the PDF is encrypted"),
        (b"<html>Not found</html>", 'starts with "<html>No"'),
        (b"II*\0\xff\xff\xff\x7f", "image"),
    ],
    ids=["only a mark", "empty", "cut", "locked", "a web page", "a cut TIFF"],
)
def test_a_bad_document_is_reported_and_the_job_goes_on(read, content, cause):
    Path("bad.pdf").write_bytes(content)
    outcome = read("bad.pdf", pages.save_pdf("good.pdf", "rg"), "--json", status=1)
    assert outcome.err.startswith("error: bad.pdf: ") and cause in outcome.err
    assert gist(outcome.records) == [("good.pdf", 1, "rg")]


def test_a_pdf_that_opens_without_a_password_is_read(read):
    assert read(ENCRYPTED / "no_copying.pdf", "--json").records[0]["text"] == "rg"


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (pages.pdf_page([], (14400, 14400)), "14,400 by 14,400 pixels is past the limit"),
        (None, "the page is damaged"),
    ],
    ids=["absurd", "missing"],
)
def test_a_bad_page_fails_alone(read, page, cause):
    good = [pages.pdf_page(pages.stacked(text)) for text in ("rg", "gb")]
    Path("a.pdf").write_bytes(pages.pdf(good[0], page, good[1]))
    outcome = read("a.pdf", "-o", "out.jsonl", status=1)
    assert "error: a.pdf, page 2: " in outcome.err and cause in outcome.err
    assert "2 of 3 results" in outcome.err
    assert gist(saved()) == [("a.pdf", 1, "rg"), ("a.pdf", 3, "gb")]


def test_a_tiff_that_breaks_off_gives_the_pages_that_it_has(read, recwarn):
    data = Path(tiff("a.tif", "rg", "gb", "br")).read_bytes()
    Path("a.tif").write_bytes(data[: len(data) // 2])
    outcome = read("a.tif", "--json", status=1)
    assert gist(outcome.records) == [("a.tif", 1, "rg")]
    assert "a.tif, page 2: cannot read the image" in outcome.err
    assert [str(warning.message) for warning in recwarn if "PIL" in warning.filename] == []


@pytest.mark.parametrize(("side", "count", "lead"), [(64, 30, 6), (2100, 5, 1)])
def test_pages_are_rendered_only_a_few_ahead(read, monkeypatch, side, count, lead):
    rendered, leads = [], []
    render, attempt = Pdf.page, Runner.attempt

    def noting_render(self, page):
        rendered.append(page)
        return render(self, page)

    def noting_attempt(self, item, predictors):
        result = attempt(self, item, predictors)
        leads.append(len(rendered) - item.sample.page)
        return result

    monkeypatch.setattr(Pdf, "page", noting_render)
    monkeypatch.setattr(Runner, "attempt", noting_attempt)
    Path("a.pdf").write_bytes(pages.pdf(*[pages.pdf_page([], (side, side))] * count))
    read("a.pdf", "--json")
    assert len(leads) == count and max(leads) <= lead


def test_a_job_resumes_page_by_page(read, monkeypatch):
    pages.save_pdf("a.pdf", *TEXTS)
    read("a.pdf", "-o", "out.jsonl")
    whole = Path("out.jsonl").read_bytes()
    lines = whole.splitlines(keepends=True)
    Path("out.jsonl").write_bytes(b"".join(lines[:4]) + lines[4][:20])  # as a killed job leaves it
    rendered, render = [], Pdf.page
    monkeypatch.setattr(Pdf, "page", lambda self, n: rendered.append(n) or render(self, n))
    assert "6 of 6 results" in read("a.pdf", "-o", "out.jsonl", "--resume").err
    assert (rendered, Path("out.jsonl").read_bytes()) == ([5, 6], whole)
    refusal = read("a.pdf", "-o", "out.jsonl", "--resume", dpi=100, status=1)
    assert "dpi was 72 and is 100" in refusal.err


def test_arrays_resume_page_by_page(oarlock, tmp_path):
    pages.save_tiff("a.tif", *(Image.new("L", (1, 1), level) for level in (0, 51, 255)))
    command = ["run", toys.echo(tmp_path / "echo"), "a.tif", "--rgb", "--engine", "reference"]
    oarlock(*command, "-o", "out.npz", "--pages", 2)
    oarlock(*command, "-o", "out.npz", "--resume")
    with np.load("out.npz") as got:
        levels = {name: round(255 * got[name].max()) for name in got}
    assert levels == {"1/y": 0, "2/y": 51, "3/y": 255}


def test_text_is_saved_with_a_form_feed_between_pages(read):
    Path("a.pdf").write_bytes(
        pages.pdf(*(pages.pdf_page(pages.stacked(*texts)) for texts in [("rg", "gb"), (), ("br",)]))
    )
    read("a.pdf", "-o", "out.txt")
    assert Path("out.txt").read_bytes() == b"rg\ngb\n\f\n\fbr\n"
    pages.drawn(pages.stacked("rb")).save("b.png")
    read("a.pdf", "b.png", "-o", "out.txt", "--pages", 3)
    assert Path("out.txt").read_bytes() == b"==> a.pdf, page 3 <==\nbr\n\f==> b.png <==\nrb\n"


def test_resumed_text_is_in_the_order_of_the_pages(read):
    pages.save_pdf("a.pdf", "rg", "gb", "br")
    read("a.pdf", "-o", "out.txt", "--pages", "1,3")
    for _ in range(2):
        read("a.pdf", "-o", "out.txt", "--resume")
        assert Path("out.txt").read_bytes() == b"rg\n\fgb\n\fbr\n"
    Path("out.txt.jsonl").unlink()
    refusal = read("a.pdf", "-o", "out.txt", "--resume", status=1)
    assert "cannot be resumed without out.txt.jsonl" in refusal.err


@pytest.mark.parametrize("failed", [0, 1, 2])
def test_a_page_that_fails_keeps_its_place_in_the_text(read, failed):
    texts = ["rg", "gb", "br"]
    sheets = [pages.pdf_page(pages.stacked(text)) for text in texts]
    sheets[failed], texts[failed] = pages.pdf_page([], (14400, 14400)), ""
    Path("a.pdf").write_bytes(pages.pdf(*sheets))
    for options in ([], ["--resume"]):
        read("a.pdf", "-o", "out.txt", *options, status=1)
        assert Path("out.txt").read_text().split("\f") == [f"{text}\n" for text in texts]


def test_a_document_that_has_changed_keeps_none_of_its_pages(read):
    read(pages.save_pdf("a.pdf", "rg", "gb", "br"), "-o", "out.txt")
    read(pages.save_pdf("a.pdf", "rb", "gr"), "-o", "out.txt", "--resume")
    assert Path("out.txt").read_bytes() == b"rb\n\fgr\n"
    assert gist(saved("out.txt.jsonl")) == [("a.pdf", 1, "rb"), ("a.pdf", 2, "gr")]


def test_text_never_takes_the_place_of_the_labels(oarlock, tmp_path):
    detector, recognizer = pages.reader(tmp_path)
    Path("keys.txt").write_text("b\ng\nr\n")
    options = ["--then", recognizer, "--labels", "keys.txt", "-o", "keys.txt"]
    refusal = oarlock("run", detector, pages.save_pdf("a.pdf", "rg"), *options, status=1)
    assert "holds the labels" in refusal.err and Path("keys.txt").read_text() == "b\ng\nr\n"


def test_a_model_that_reads_nothing_saves_no_text(oarlock):
    refusal = oarlock("run", toys.SHAPES, toys.SHAPES / "sample.png", "-o", "out.txt", status=1)
    assert "this run reads none" in refusal.err


def test_each_page_has_its_own_drawing(read):
    pages.save_pdf("a.pdf", "rg", "gb")
    records = read("a.pdf", "--json", "--draw", "drawn").records
    assert [Path(record["drawing"]).name for record in records] == [
        "a.pdf.page1.png",
        "a.pdf.page2.png",
    ]
    colors = [Image.open(record["drawing"]).getpixel((40, 32)) for record in records]
    assert colors == [toys.RED, toys.GREEN]


def test_pages_are_spread_over_a_cluster_and_resume_there(read, cluster):
    good = [pages.pdf_page(pages.stacked(text)) for text in TEXTS]
    Path("a.pdf").write_bytes(pages.pdf(*good, None))
    options = ["-o", "out.jsonl", "--scheduler", cluster.scheduler_address]
    read("a.pdf", *options, "--pages", "1-2")
    outcome = read("a.pdf", *options, "--resume", status=1)
    assert "a.pdf, page 7: the page is damaged" in outcome.err
    assert gist(saved()) == [("a.pdf", n, text) for n, text in enumerate(TEXTS, 1)]


@pytest.mark.parametrize(
    ("size", "shrunk", "kept"),
    [
        ((1920, 128), (64, 960), (128, 1920)),
        ((96, 32), (32, 96), (64, 192)),  # PaddleOCR() brings the short side up to 64
        ((8000, 128), (32, 960), (64, 4000)),
    ],
)
def test_a_page_can_be_kept_at_its_size(arrays, tmp_path, size, shrunk, kept):
    detector = toys.ink_detector(tmp_path / "det")
    command = [detector, toys.image("a.png", size), "--task", "text-boxes"]
    assert arrays(*command)["map"].shape[2:] == shrunk
    assert arrays(*command, "--keep-size")["map"].shape[2:] == kept
