"""The page at / in Chromium. It needs the extra `clients`, so `.ci/run` names it."""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys

from pipeline import pages, toys
from pipeline.families import lay_out, recordings
from serving.browsing import (
    DROP,
    PIXEL,
    chromium,
    click,
    downloaded,
    drop,
    encoded,
    find,
    note_after,
    on_a_phone,
    pasted,
    status_once,
    texts,
    visit,
)
from serving.servers import serving
from serving.uploads import signed, slow_pdf, text_of_pdf

MARKUP = ["<img src=x onerror=alert(1)>", "</td><b>", "&amp;"]


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


def document(*lines):
    return pages.pdf(*(line and pages.pdf_page(pages.stacked(*line.split())) for line in lines))


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    detector, recognizer = pages.reader(tmp_path_factory.mktemp("models"))
    with serving(detector, "--then", recognizer, "--dpi", 72) as server:
        yield server


def test_a_dropped_document_is_drawn_and_its_text_stays_text(browser, tmp_path):
    detector, recognizer = pages.reader(tmp_path, MARKUP)
    with serving(detector, "--then", recognizer, "--dpi", 72, "--name", "<i>$x") as server:
        visit(browser, server)
        drop(browser, "<u>.pdf", document("bg r", None))
        assert status_once(browser, " done in ").startswith("<u>.pdf: 2 pages done in ")
    assert texts(browser, "h1, h2, h3") == ["<i>$x", "<u>.pdf", "Page 1", "Page 2"]
    assert texts(browser, "td:last-child") == [MARKUP[0] + MARKUP[1], MARKUP[2]]
    assert texts(browser, "section .fault") == ["the page is damaged"]
    assert find(browser, "b, i, u") == []
    (image,) = find(browser, "img")
    np.testing.assert_allclose(browser.execute_script(PIXEL, image, 40, 32), toys.BLUE, atol=24)
    # The first line's core of 79 by 19 grows by 11 pixels, so its box is drawn from 9, 9.
    assert min(browser.execute_script(PIXEL, image, 40, 9)) < 128
    assert browser.get_log("browser") == []
    asked = browser.execute_script(
        "return performance.getEntriesByType('resource').map(x => x.name)"
    )
    assert [url.partition("?")[0] for url in asked] == [f"http://127.0.0.1:{server.port}/predict"]


def test_a_chosen_image_is_sent_again_once_the_token_is_typed(browser):
    with serving(toys.SHAPES, token="s3cret") as server:
        visit(browser, server)
        find(browser, "#file")[0].send_keys(str(toys.SHAPES / "sample.png"))
        status_once(browser, "type the server's token")
        find(browser, "#token")[0].send_keys("s3cret\t")
        status_once(browser, " done in ")
        assert texts(browser, "td")[1] == "red triangle" and len(find(browser, "img")) == 1
        drop(browser, "<b>.txt", b"<b>hi</b>")
        assert "JPEG, PNG" in status_once(browser, "<b>.txt: ")
        assert find(browser, "section, b") == []


def test_arrays_that_hold_infinity_are_shown(browser, tmp_path):
    ops = [toys.scale("x", "y", float("inf"))]
    model = toys.save_model(tmp_path / "m", {"x": toys.IMAGE}, ops, {"y": toys.IMAGE})
    with serving(model, "--rgb") as server:
        visit(browser, server)
        drop(browser, "a.png", Path(toys.image(tmp_path / "a.png", (2, 1))).read_bytes())
        status_once(browser, " done in ")
    assert texts(browser, "td") == ["y", "[1,3,1,2]"]
    assert not find(browser, "#token")[0].is_displayed()


def test_a_table_keeps_only_its_cells_and_their_text(browser):
    html = '<table><tr><td colspan="2" onclick="x()">a &lt;b&gt;<img src=x></td></tr></table>'
    with serving(toys.SHAPES, "--engine", "reference") as server:
        visit(browser, server)
    browser.execute_script("byId('results').append(section(arguments[0]))", {"html": html})
    (table,) = find(browser, "table")
    assert table.get_property("innerHTML") == (
        '<tr><td colspan="2" rowspan="1" dir="auto">a &lt;b&gt;</td></tr>'
    )


def test_a_table_on_a_page_is_a_grid_between_the_lines(browser, reader):
    lines = [{"text": text, "score": 0.5} for text in ("above", "<b>", "x", "y", "below")]
    cells = [
        {"text": text, "row": row, "rowspan": 1, "colspan": 2 - row}
        for text, row in [("<b>", 0), ("x", 1), ("y", 1)]
    ]
    blocks = [{"lines": [0]}, {"lines": [1, 2, 3], "cells": cells}, {"lines": [4]}]
    visit(browser, reader)
    show = "byId('results').append(section(arguments[0]))"
    browser.execute_script(show, {"lines": lines, "blocks": blocks})
    assert texts(browser, "tr") == ["0.500 above", "<b>", "x y", "0.500 below"]
    assert find(browser, ".grid td")[0].get_property("colSpan") == 2


@pytest.mark.parametrize("typed", ["secret", "s3cr\u20act"])
def test_a_wrong_token_is_called_wrong(browser, typed):
    with serving(toys.SHAPES, "--engine", "reference", token="s3cret") as server:
        visit(browser, server)
        find(browser, "#token")[0].send_keys(f"{typed}\t")
        drop(browser, "a.png", (toys.SHAPES / "sample.png").read_bytes())
        assert status_once(browser, "a.png: ") == "a.png: the token is wrong; correct it above"


def test_a_stopped_server_is_named_as_the_cause(browser):
    with serving(toys.SHAPES, "--engine", "reference") as server:
        visit(browser, server)
    drop(browser, "a.png", b"image")
    assert "the server cannot be reached" in status_once(browser, "a.png: ")


def test_copied_lines_are_only_their_text(browser, reader):
    visit(browser, reader)
    drop(browser, "a.pdf", document("rg gb br"))
    status_once(browser, " done in ")
    cells = find(browser, "td:last-child")
    browser.execute_script("arguments[0].scrollIntoView()", cells[-1])
    drag = webdriver.ActionChains(browser)
    drag.move_to_element_with_offset(cells[0], 2 - cells[0].size["width"] // 2, 0).click_and_hold()
    drag.move_to_element(cells[-1]).release()
    drag.key_down(Keys.CONTROL).send_keys("c").key_up(Keys.CONTROL).perform()
    assert pasted(browser).rstrip("\n") == "rg\ngb\nbr"


def test_every_dropped_file_is_read(browser, reader):
    visit(browser, reader)
    first = {"a.pdf": document("rg", "gb"), "empty.png": b"", "b.pdf": document("br")}
    # The second drop comes while the first is being read.
    twice = f"{{{DROP}}}\n{{{DROP.replace('arguments[0]', 'arguments[1]')}}}"
    browser.execute_script(twice, encoded(first), encoded({"c.pdf": document("rb")}))
    status = status_once(browser, " done in ")
    assert texts(browser, "td:last-child") == ["rg", "gb", "br", "rb"]
    headings = "a.pdf, Page 1, Page 2, b.pdf, Page 1, c.pdf, Page 1"
    assert ", ".join(texts(browser, "h2, h3")) == headings
    assert status.startswith("3 of 4 files") and "empty.png: the body is empty" in status
    drop(browser, "d.pdf", document("gr"))
    status_once(browser, "d.pdf: done")
    assert texts(browser, "td:last-child") == ["gr"]


def test_failed_pages_are_in_the_status_line(browser, reader):
    visit(browser, reader)
    drop(browser, "a.pdf", document("rg", None, "gb", None))
    assert status_once(browser, " done in ").endswith("; pages 2, 4 failed")
    assert find(browser, "#status.fault")


@pytest.mark.parametrize("count", [1, 2])
def test_a_long_name_fits_a_phone(browser, reader, count):
    with on_a_phone(browser):
        visit(browser, reader)
        files = {f"{'scan_' * 40}{number}.pdf": document("rg") for number in range(count)}
        browser.execute_script(DROP, encoded(files))
        status_once(browser, " done in ")


def test_a_page_from_elsewhere_cannot_post(browser, reader, tmp_path):
    def answered(**labels):
        return reader.metric("oarlock_requests_total", **labels)

    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as elsewhere:
        threading.Thread(target=elsewhere.serve_forever, daemon=True).start()
        browser.get(f"http://localhost:{elsewhere.server_port}/")
        elsewhere.shutdown()
    before = answered(status="403"), answered(route="predict")
    post = "await fetch(arguments[0], {method: 'POST', mode: 'no-cors', body: 'x'})"
    browser.execute_script(post, f"http://127.0.0.1:{reader.port}/predict")
    assert (answered(status="403"), answered(route="predict")) == (before[0] + 1, before[1])


def test_pages_show_as_they_arrive_and_cancel_stops_the_rest(browser, reader, tmp_path):
    visit(browser, reader)
    browser.execute_script(
        DROP, encoded({"a.pdf": slow_pdf("rg", "gb", None, "br"), "b.pdf": document("r")})
    )
    status_once(browser, "Reading a.pdf (file 1 of 2): 2 of 4 pages done")
    assert texts(browser, "td:last-child") == ["rg", "gb"]
    assert find(browser, "#progress")[0].get_property("value") == 0.5
    reader.wait_for(running=1, queued=0)
    done = reader.metric("oarlock_pages_total")
    click(browser, "Cancel")
    status = status_once(browser, "b.pdf: canceled")
    assert "a.pdf: stopped after 2 of 4 pages: canceled" in status
    reader.wait_for(running=0, queued=0)
    assert reader.metric("oarlock_pages_total") == done
    assert not find(browser, "#cancel")[0].is_displayed()
    assert downloaded(browser, "Text", tmp_path / "a-pages-1-2.txt") == b"rg\n\fgb\n"


def test_a_server_that_dies_in_a_document_is_not_taken_for_its_end(browser, tmp_path):
    detector, recognizer = pages.reader(tmp_path)
    with serving(detector, "--then", recognizer, "--dpi", 72, "--engine", "reference") as server:
        visit(browser, server)
        drop(browser, "a.pdf", slow_pdf("rg", None))
        status_once(browser, "1 of 2 pages done")
    assert status_once(browser, "stopped").endswith("1 of 2 pages: the server's answer was cut off")


@pytest.mark.parametrize(
    "setup", ["", "delete Navigator.prototype.clipboard"], ids=["https", "http"]
)
def test_the_text_of_all_pages_is_copied(browser, reader, setup):
    visit(browser, reader)
    browser.execute_script(setup)
    last = "br" if setup else "rb"
    drop(browser, "a.pdf", document("rg gb", None, last))
    status_once(browser, " done in ")
    assert note_after(browser, "Copy text") == "Copied the text of 2 of 3 pages."
    assert pasted(browser) == f"rg\ngb\n\n{last}"


def test_each_format_is_downloaded_with_no_second_run(browser, reader, tmp_path):
    visit(browser, reader)
    drop(browser, "扫描.pdf", document("rg", "gb"))
    status_once(browser, " done in ")
    done = reader.metric("oarlock_pages_total")
    assert downloaded(browser, "Text", tmp_path / "扫描.txt") == b"rg\n\fgb\n"
    assert downloaded(browser, "Markdown", tmp_path / "扫描.md").split() == [b"rg", b"gb"]
    assert b">gb</span>" in downloaded(browser, "hOCR", tmp_path / "扫描.hocr")
    assert text_of_pdf(downloaded(browser, "Searchable PDF", tmp_path / "扫描-ocr.pdf")) == [
        "rg",
        "gb",
    ]
    lines = downloaded(browser, "JSON Lines", tmp_path / "扫描.jsonl").splitlines()
    assert [(r["input"], r["text"]) for r in map(json.loads, lines)] == [
        ("扫描.pdf", "rg"),
        ("扫描.pdf", "gb"),
    ]
    assert reader.metric("oarlock_pages_total") == done


def test_a_signed_pdf_loses_its_signature_only_if_the_user_says_so(browser, reader, tmp_path):
    visit(browser, reader)
    drop(browser, "a.pdf", signed(document("rg")))
    status_once(browser, " done in ")
    assert note_after(browser, "Searchable PDF").startswith("This PDF is signed")
    assert text_of_pdf(downloaded(browser, "Download without it", tmp_path / "a-ocr.pdf")) == ["rg"]


def recorded(task):
    return lambda: (*lay_out(recordings(task)[0]), "--task", task)


def two_colors(model):
    return model, toys.image("image.png", (40, 20), toys.RED, [(toys.BLUE, (0, 0, 10, 20))])


DETECTOR = "{arch: YOLO, label_list: [cat, dog], Preprocess: [type: Permute]}"
# For each kind: its model, image and options, and some of what the page shows.
KINDS = {
    "objects": (
        lambda: two_colors(toys.fixed_detector(Path("m"), [[1, 0.75, 2, 2, 30, 15]], DETECTOR)),
        "0.750 dog",
    ),
    "mask": (
        lambda: two_colors(
            toys.echo(Path("m"), "Deploy: {transforms: []}", yml_name="deploy.yaml")
        ),
        "75.0% 0\n25.0% 2",
    ),
    "lines": (
        lambda: (*two_colors(toys.ink_detector(Path("m"))), "--task", "text-boxes"),
        "line 1",
    ),
    "instances": (recorded("instances"), "0.500 cat"),
    "layout": (recorded("layout"), "0."),
    "formula": (recorded("formula"), r"\frac{a b}{2}+\alpha x_{1}^{2}"),
    "unwarping": (recorded("unwarping"), "Before and after unwarping."),
    "keypoints": (recorded("keypoints"), "point 16"),
    "anomalies": (recorded("anomalies"), "% is anomalous"),
    "features": (recorded("features"), "32 features"),
    "seals": (recorded("seals"), "line 1"),
    "table": (recorded("table"), "cells, with no text"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_result_is_shown_and_fits_a_phone(browser, tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    make, shown = KINDS[kind]
    model, image, *options = make()
    browser.get_log("browser")
    with serving(model, *options, "--engine", "reference") as server, on_a_phone(browser):
        visit(browser, server)
        drop(browser, "a.png", Path(image).read_bytes())
        assert status_once(browser, "a.png: ").startswith("a.png: done in ")
    assert shown in texts(browser, ".found")[0]
    (drawing,) = find(browser, "img")
    assert browser.execute_script(PIXEL, drawing, 0, 0) and drawing.size["height"] > 20
    assert browser.get_log("browser") == []
