"""POST /predict."""

import gzip
import io
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import numpy as np
import pytest
from PIL import Image

import oarlock
from pipeline import pages, toys
from serving.servers import finish, serving
from serving.uploads import FORM, form, image_in, pdf, png

pytest.importorskip("cv2")
pytest.importorskip("pypdfium2")

LIMITS = ["--max-megabytes", 0.5, "--max-megapixels", 1, "--max-pages", 3]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return pages.reader(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def server(models):
    with serving(models[0], "--then", models[1], "--dpi", 72, "--threads", 2, *LIMITS) as started:
        yield started


@pytest.mark.parametrize(
    "kind",
    [None, "image/jpeg", "application/x-www-form-urlencoded", "text/plain", "multipart/form-data"],
)
def test_a_body_of_any_type_gives_the_record_of_a_run(server, models, kind):
    answer = server.ask("/predict", png("rg", "gb"), {"Content-Type": kind} if kind else {})
    assert (answer.status, answer.json["text"]) == (200, "rg\ngb")
    assert answer.json == oarlock.Pipeline(*models, engine="reference")(png("rg", "gb"))


def test_a_body_may_come_in_chunks_or_compressed(server):
    data = png("rb")
    assert server.ask("/predict", iter([data[:99], data[99:]])).json["text"] == "rb"
    packed = server.ask("/predict", gzip.compress(data), {"Content-Encoding": "gzip"})
    assert packed.json["text"] == "rb"


def test_the_file_of_a_form_is_named_in_the_record(server):
    body = form(('name="anything"; filename="扫描 <b>.png"', png("gr")))
    record = server.ask("/predict", body, FORM).json
    assert (record["input"], record["text"]) == ("扫描 <b>.png", "gr")


@pytest.mark.parametrize("kind", ["TIFF", "BMP", "GIF", "PPM", "JPEG2000"])
def test_other_formats_give_the_same_record(server, kind):
    pages.drawn(pages.stacked("rg", "gb")).save(file := io.BytesIO(), kind)
    assert (
        server.ask("/predict", file.getvalue()).json == server.ask("/predict", png("rg", "gb")).json
    )


def test_a_form_may_be_compressed(server):
    body = gzip.compress(form(('name="file"; filename="a.png"', png("gr"))))
    assert server.ask("/predict", body, FORM | GZIP).json["text"] == "gr"


def test_a_path_in_a_request_is_never_read(server, tmp_path):
    path = tmp_path / "a.png"
    path.write_bytes(png("rg"))
    assert server.ask("/predict", str(path).encode()).status == 400
    assert server.ask("/predict", form(('name="file"', str(path).encode())), FORM).status == 400
    named = form((f'name="file"; filename="{path.as_posix()}"', png("gb")))
    assert server.ask("/predict", named, FORM).json["text"] == "gb"


def test_several_pages_give_a_list_and_one_a_record(server):
    records = server.ask("/predict", pdf("rg", "gb")).json
    assert [(record["page"], record["text"]) for record in records] == [(1, "rg"), (2, "gb")]
    assert server.ask("/predict", pdf("rg")).json == records[0]
    assert server.ask("/predict?pages=2", pdf("rg", "gb", "br", "rb")).json == records[1]


def test_a_bad_page_among_good_ones_has_a_record_of_its_error(server):
    answer = server.ask("/predict", pdf("rg", None))
    assert (answer.status, answer.json[0]["text"]) == (200, "rg")
    assert answer.json[1] == {"input": None, "page": 2, "error": "the page is damaged"}


def test_a_drawing_is_given_when_asked_for(server):
    assert "drawing" not in server.ask("/predict?draw=false", png("rg")).json
    record = server.ask("/predict?draw=True", png("rg")).json
    drawing = image_in(record["drawing"])
    assert drawing.getpixel((40, 32)) == toys.RED
    assert drawing.getpixel(tuple(record["lines"][0]["corners"][0])) != toys.WHITE


def test_a_mask_is_in_the_record(tmp_path):
    segmenter = toys.echo(tmp_path / "seg", "Deploy: {transforms: []}", yml_name="deploy.yaml")
    Image.fromarray(np.uint8([[toys.BLUE, toys.RED]])).save(file := io.BytesIO(), "BMP")
    with serving(segmenter, "--engine", "reference") as server:
        mask = image_in(server.ask("/predict", file.getvalue()).json["mask"])
    assert np.asarray(mask).tolist() == [[2, 0]]


def test_arrays_are_nested_as_their_shape(tmp_path):
    rgb = np.random.default_rng(0).integers(0, 2, (150, 200, 3), np.uint8) * 255
    Image.fromarray(rgb).save(file := io.BytesIO(), "PNG")
    options = "--rgb", "--mean", "0,0,0", "--std", "1,1,1", "--engine", "reference"
    with serving(toys.echo(tmp_path / "echo"), *options) as server:
        (given,) = server.ask("/predict", file.getvalue()).json["outputs"].values()
    np.testing.assert_allclose(given, rgb.transpose(2, 0, 1)[None] / 255, 1e-6)


GZIP = {"Content-Encoding": "gzip"}
FILE = 'name="a"; filename="a.png"', png("rg")
REFUSALS = {
    "empty": ("", b"", {}, 400, "the body is empty"),
    "text": ("", b'{"image": 1}', {}, 400, "expected an image"),
    "cut": ("", png("rg")[:200], {}, 400, "cannot read the image"),
    "damaged": ("", b"%PDF-1.4\n", {}, 400, "the PDF is damaged"),
    "no good page": ("", pdf(None, None), {}, 400, "page 1: the page is damaged"),
    "no such page": ("?pages=9", pdf("rg"), {}, 400, "it ends at page 1"),
    "bad pages": ("?pages=x", pdf("rg"), {}, 400, "takes pages from 1 up"),
    "unknown option": ("?threshold=0.1", png(), {}, 400, "got threshold=0.1"),
    "two files": ("", form(FILE, FILE), FORM, 400, "got file 'a', file 'a'"),
    "a field": ("", form(FILE, ('name="lang"', b"en")), FORM, 400, "field 'lang'"),
    "no form": ("", png(), FORM, 400, "expected a form with one file"),
    "cut form": ("", form(FILE)[:-20], FORM, 400, "malformed or cut short"),
    "nameless part": ("", form(('filename="a"', png())), FORM, 400, "malformed or cut short"),
    "many parts": ("", form(*[('name="a"', b"")] * 5000), FORM, 400, "got field 'a', field"),
    "not gzip": ("", png(), GZIP, 400, "not as its Content-Encoding says"),
    "cut gzip": ("", gzip.compress(png())[:-9], GZIP, 400, "one whole compressed stream"),
    "brotli": ("", png(), {"Content-Encoding": "br"}, 415, "Content-Encoding br"),
    "bytes": ("", bytes(500_001), {}, 413, "--max-megabytes 0.5"),
    "bytes, then closing": ("", bytes(20_000_000), {"Connection": "close"}, 413, "--max-megabytes"),
    "bytes in chunks": ("", [bytes(300_000)] * 2, {}, 413, "--max-megabytes"),
    "bytes once expanded": ("", gzip.compress(bytes(10**6)), GZIP, 413, "--max-megabytes"),
    "pixels": ("", png(size=(1001, 1000)), {}, 413, "past the limit of 1,000,000"),
    "a page's pixels": (
        "",
        pages.pdf(pages.pdf_page([], (9999, 999))),
        {},
        413,
        "page 1: at 72 dpi",
    ),
    "pages": ("", pdf(*["rg"] * 4), {}, 413, "4 pages are more than --max-pages 3"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_bad_request_gets_its_cause_and_the_server_goes_on(server, name):
    query, body, headers, status, cause = REFUSALS[name]
    answer = server.ask(f"/predict{query}", body, headers)
    assert answer.status == status and cause in answer.json["error"]
    assert server.ask("/predict", png("bg")).json["text"] == "bg"


@pytest.mark.parametrize("body", [b"--EDGX\r\n", b"--EDGE\r\n\xff: 1\r\n", form(("a=b", b""))])
def test_a_malformed_form_is_refused_in_plain_words(server, body):
    status, error = server.ask("/predict", body, FORM).refusal
    assert status == 400 and error.endswith("; this form is malformed or cut short")
    assert "boundary" not in server.log and "header" not in server.log


def test_a_wrong_path_or_method_is_explained(server):
    assert server.ask("/predict").refusal == (405, "this path takes POST, not GET")
    status, error = server.ask("/ocr", png("rg")).refusal
    assert status == 404 and "/predict" in error


def test_a_connection_can_be_used_again_after_a_refusal(server):
    connection = server.begin("/predict", bytes(2_000_000))
    assert b"--max-megabytes" in connection.getresponse().read()
    connection.request("POST", "/predict", png("rg"))
    assert finish(connection).json["text"] == "rg"


def test_many_clients_get_their_own_answers(server):
    good = [(png(*texts), "\n".join(texts)) for texts in permutations(["rg", "gb", "br", "rb"], 2)]
    requests = 5 * [*good, *((pdf(*["rg"] * count), f"{count} pages") for count in (4, 5))]
    random.Random(0).shuffle(requests)
    with ThreadPoolExecutor(16) as pool:
        records = list(pool.map(lambda request: server.ask("/predict", request[0]).json, requests))
    assert [r.get("text") or r["error"][:7] for r in records] == [text for _, text in requests]


def test_metrics_count_requests_and_pages(server):
    def counts():
        return [
            server.metric("oarlock_requests_total", route="predict", status="200"),
            server.metric("oarlock_requests_total", route="predict", status="400"),
            server.metric("oarlock_requests_total", route="other", status="404"),
            server.metric("oarlock_request_seconds_count", route="predict"),
            server.metric("oarlock_pages_total"),
        ]

    before = counts()
    server.ask("/predict", pdf("rg", "gb", "br"))
    server.ask("/predict", b"text")
    assert server.ask("/misspelt").status == 404
    assert np.subtract(counts(), before).tolist() == [1, 1, 1, 2, 3]
    assert b"misspelt" not in server.ask("/metrics").body
