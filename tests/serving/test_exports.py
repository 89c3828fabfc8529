"""Exported files, from POST /predict?format=NAME and from POST /export."""

import gzip
import io
import json
import sys

import psutil
import pytest

from pipeline import pages, toys
from serving.servers import serving
from serving.uploads import FORM, form, pdf, png, signed, text_of_pdf

for module in ("cv2", "pikepdf", "pypdfium2"):
    pytest.importorskip(module)

SCAN = pdf("rg", "gb")
TIFF = pages.save_tiff(
    io.BytesIO(),
    *(pages.drawn(pages.stacked(text)) for text in ("rg", "gb")),
    compression="tiff_deflate",
).getvalue()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    detector, recognizer = pages.reader(tmp_path_factory.mktemp("models"))
    options = "--dpi", 72, "--engine", "reference", "--max-pages", 3, "--max-megabytes", 1
    with serving(detector, "--then", recognizer, *options) as started:
        if sys.platform == "linux":  # Its children inherit this, so nothing can be written to disk.
            psutil.Process(started.process.pid).rlimit(psutil.RLIMIT_FSIZE, (0, 0))
        yield started


def json_lines(server, body):
    return server.ask("/predict?format=jsonl&words=true&blocks=true", body).body


@pytest.fixture(scope="module")
def records(server):
    return list(map(json.loads, json_lines(server, SCAN).splitlines()))


def export(server, query, file, records):
    if isinstance(records, list):
        records = "\n".join(map(json.dumps, records)).encode()
    body = form(('name="records"', records), ('name="file"; filename="a.pdf"', file))
    return server.ask(f"/export?format={query}", body, FORM)


@pytest.mark.parametrize("body", [SCAN, TIFF], ids=["pdf", "tiff"])
def test_one_request_gives_a_searchable_pdf(server, body):
    answer = server.ask("/predict?format=PDF", body)
    assert answer.headers["Content-Type"] == "application/pdf"
    assert text_of_pdf(answer.body) == ["rg", "gb"]


def test_a_download_is_named_after_the_upload(server):
    body = form(('name="file"; filename="../扫 \\"x\\".png"', png("rg")))
    answer = server.ask("/predict?format=txt", body, FORM)
    assert (answer.body, answer.headers["Content-Type"]) == (b"rg\n", "text/plain; charset=utf-8")
    name = "%E6%89%AB%20%22x%22.txt"
    assert answer.headers["Content-Disposition"] == f"attachment; filename*=UTF-8''{name}"


@pytest.mark.parametrize("format", ["txt", "pdf", "md", "hocr"])
def test_records_give_the_same_file_with_no_second_run(server, records, format):
    whole = server.ask(
        f"/predict?format={format}", form(('name="f"; filename="a.pdf"', SCAN)), FORM
    )
    done = server.metric("oarlock_pages_total")
    answer = export(server, format, SCAN, records)
    assert (answer.status, answer.body) == (200, whole.body)
    assert server.metric("oarlock_pages_total") == done


def test_records_may_be_corrected_and_saved_by_an_editor(server):
    lines = json_lines(server, SCAN).replace(b'"gb"', b'"fixed"').replace(b"\n", b"\r\n\r\n")
    answer = export(server, "pdf", SCAN, b"\xef\xbb\xbf" + lines)
    assert text_of_pdf(answer.body) == ["rg", "fixed"]


def test_a_page_that_fails_is_never_left_out_unasked(server):
    body = pdf("rg", None, "gb")
    assert server.ask("/predict?format=txt", body).refusal == (400, "page 2: the page is damaged")
    assert export(server, "txt", b"", json_lines(server, body)).body == b"rg\n\f\n\fgb\n"


def test_a_signed_pdf_is_refused_before_any_run(server, records):
    done = server.metric("oarlock_pages_total")
    for answer in (
        server.ask("/predict?format=pdf", signed(SCAN)),
        export(server, "pdf", signed(SCAN), records),
    ):
        assert answer.status == 409 and "drop_signature=true" in answer.json["error"]
    assert server.metric("oarlock_pages_total") == done
    answer = server.ask("/predict?format=pdf&drop_signature=true", signed(SCAN))
    assert text_of_pdf(answer.body) == ["rg", "gb"]


def with_line(record, **changes):
    return [record | {"lines": [record["lines"][0] | changes]}]


def with_block(record, **changes):
    return [record | {"blocks": [record["blocks"][0] | changes]}]


CELL = {"text": "", "row": 9999, "column": 999, "rowspan": 1, "colspan": 1}
WORD = {"score": 1, "corners": [[0, 0], [9, 0], [9, 9], [0, 9]]}
BAD_RECORDS = {
    "none": ("pdf", lambda r: b"\n", 400, "there are no records"),
    "not JSON": ("pdf", lambda r: b"\xff{", 400, "line 1 of the records"),
    "a list": ("pdf", lambda r: [[r]], 400, "Expected `object`, got `array`"),
    "markup for a size": ("hocr", lambda r: [r | {"size": ['"><b>', 1]}], 400, "$.size[0]"),
    "far corners": ("pdf", lambda r: with_line(r, corners=[[1e99, 0]] * 4), 400, "corners[0][0]"),
    "a huge heading": ("md", lambda r: with_block(r, level=10**9), 400, "$.blocks[0].level"),
    "a huge table": (
        "md",
        lambda r: with_block(r, type="table", cells=[CELL | {"row": 10**9}]),
        400,
        ".row",
    ),
    "an empty table": ("md", lambda r: with_block(r, cells=[CELL]), 400, "10,000 by 1,000"),
    "a huge file": (
        "hocr",
        lambda r: with_line(r, words=[WORD | {"text": "&" * 900_000}]),
        413,
        "4 times",
    ),
    "a line twice": ("hocr", lambda r: with_block(r, lines=[0, 0]), 400, "name a line twice"),
    "no such line": ("hocr", lambda r: with_block(r, lines=[1]), 400, "one that it lacks"),
    "no level": ("md", lambda r: with_block(r, type="heading"), 400, "do not fit the file"),
    "no such page": ("pdf", lambda r: [r | {"page": 3}], 400, "pages are missing"),
    "no words": ("pdf", lambda r: [{"page": 1, "text": "rg"}], 400, "jsonl&words=true"),
    "out of order": ("txt", lambda r: [r | {"page": 2}, r], 400, "page 1 follows page 2"),
    "a cut stream": ("txt", lambda r: [r, {"error": "late"}], 400, "end in an error: late"),
    "too many": ("txt", lambda r: [r | {"page": n} for n in (1, 2, 3, 4)], 413, "--max-pages 3"),
    "too large": ("txt", lambda r: b" " * 10**6, 413, "--max-megabytes 1"),
}


@pytest.mark.parametrize("name", BAD_RECORDS)
def test_bad_records_are_refused(server, records, name):
    format, make, status, cause = BAD_RECORDS[name]
    answer = export(server, format, SCAN, make(records[0]))
    assert answer.status == status and cause in answer.json["error"]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/export", "name the format"),
        ("/export?format=pdf", "expected a form with file and records"),
        ("/export?format=pdf&pages=1", "got pages=1"),
        ("/predict?format=docx", "got 'docx'"),
        ("/predict?format=csv", "tables need --tables"),
        ("/predict?format=pdf&draw=true", "does not go with format=pdf"),
    ],
)
def test_a_bad_query_is_explained(server, path, cause):
    status, error = server.ask(path, SCAN).refusal
    assert status == 400 and cause in error


def test_an_expanded_form_is_within_the_limit(server):
    body = gzip.compress(form(('name="records"', bytes(10**6)), ('name="file"', SCAN)))
    assert server.ask("/export?format=txt", body, FORM | {"Content-Encoding": "gzip"}).status == 413


def test_a_model_that_reads_no_text_gives_only_records():
    with serving(toys.SHAPES, "--engine", "reference") as server:
        assert server.ask("/predict?format=pdf", SCAN).refusal == (
            400,
            "this server gives jsonl, but not pdf",
        )
        assert "--words is for OCR" in server.ask("/predict?words=true", SCAN).json["error"]
