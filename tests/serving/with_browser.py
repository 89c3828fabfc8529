"""The page at / in Chromium. It needs the extra `clients`, so `.ci/run` names it."""

import base64
import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from pipeline import pages, toys
from serving.servers import serving

MARKUP = ["<img src=x onerror=alert(1)>", "</td><b>", "&amp;"]
DROP = """
const dataTransfer = new DataTransfer();
for (const [name, data] of arguments[0]) {
  dataTransfer.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], name));
}
const options = { dataTransfer, bubbles: true, cancelable: true };
document.getElementById("drop").dispatchEvent(new DragEvent("drop", options));"""
PIXEL = """
const [image, x, y] = arguments;
await image.decode();
const pen = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
pen.drawImage(image, 0, 0);
return [...pen.getImageData(x, y, 1, 1).data].slice(0, 3);"""


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or shutil.which("google-chrome") or ""
    driver = shutil.which("chromedriver")
    assert options.binary_location and driver, "Chromium and chromedriver must be on PATH"
    flags = "headless disable-gpu disable-quic disable-background-networking disable-sync"
    for flag in [*flags.split(), "disable-component-update", "no-first-run"]:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def visit(browser, server):
    browser.get(f"http://127.0.0.1:{server.port}/")


def find(browser, selector):
    return browser.find_elements(By.CSS_SELECTOR, selector)


def texts(browser, selector):
    return [element.text for element in find(browser, selector)]


def status_once(browser, part):
    WebDriverWait(browser, 20, 0.05).until(lambda _: part in texts(browser, "#status")[0])
    return texts(browser, "#status")[0]


def drop(browser, name, data):
    browser.execute_script(DROP, encoded({name: data}))


def encoded(files):
    return [(name, base64.b64encode(data).decode()) for name, data in files.items()]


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
        assert status_once(browser, " ms").startswith("<u>.pdf, ")
    assert texts(browser, "h1, h2") == ["<i>$x", "Page 1", "Page 2"]
    assert texts(browser, "td:last-child") == [MARKUP[0] + MARKUP[1], MARKUP[2]]
    assert texts(browser, "section .fault") == ["the page is damaged"]
    assert find(browser, "b, i, u") == []
    (image,) = find(browser, "img")
    assert browser.execute_script(PIXEL, image, 40, 32) == list(toys.BLUE)
    # The first line's core of 79 by 19 grows by 11 pixels, so its box is drawn from 9, 9.
    assert browser.execute_script(PIXEL, image, 40, 9) != list(toys.WHITE)
    assert browser.get_log("browser") == []
    asked = browser.execute_script(
        "return performance.getEntriesByType('resource').map(x => x.name)"
    )
    assert asked == [f"http://127.0.0.1:{server.port}/predict?draw=true"]


def test_a_chosen_image_is_sent_again_once_the_token_is_typed(browser):
    with serving(toys.SHAPES, token="s3cret") as server:
        visit(browser, server)
        find(browser, "#file")[0].send_keys(str(toys.SHAPES / "sample.png"))
        status_once(browser, "type the server's token")
        find(browser, "#token")[0].send_keys("s3cret\t")
        status_once(browser, " ms")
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
        status_once(browser, " ms")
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
    status_once(browser, " ms")
    cells = find(browser, "td:last-child")
    drag = webdriver.ActionChains(browser)
    drag.move_to_element_with_offset(cells[0], 2 - cells[0].size["width"] // 2, 0).click_and_hold()
    drag.move_to_element(cells[-1]).release()
    drag.key_down(Keys.CONTROL).send_keys("c").key_up(Keys.CONTROL).perform()
    area = browser.execute_script("return document.body.appendChild(element('textarea', {}))")
    area.send_keys(Keys.CONTROL, "v")
    assert area.get_property("value").rstrip("\n") == "rg\ngb\nbr"


def test_every_dropped_file_is_read(browser, reader):
    visit(browser, reader)
    first = {"a.pdf": document("rg", "gb"), "empty.png": b"", "b.pdf": document("br")}
    # The second drop comes while the first is being read.
    twice = f"{{{DROP}}}\n{{{DROP.replace('arguments[0]', 'arguments[1]')}}}"
    browser.execute_script(twice, encoded(first), encoded({"c.pdf": document("rb")}))
    status = status_once(browser, " ms")
    assert texts(browser, "td:last-child") == ["rg", "gb", "br", "rb"]
    assert texts(browser, "h2") == [
        "a.pdf, page 1",
        "a.pdf, page 2",
        "b.pdf, page 1",
        "c.pdf, page 1",
    ]
    assert status.startswith("3 of 4 files") and "empty.png: the body is empty" in status
    drop(browser, "d.pdf", document("gr"))
    status_once(browser, "d.pdf, ")
    assert texts(browser, "td:last-child") == ["gr"]


def test_failed_pages_are_in_the_status_line(browser, reader):
    visit(browser, reader)
    drop(browser, "a.pdf", document("rg", None, "gb", None))
    assert status_once(browser, " ms").endswith("; pages 2, 4 failed")
    assert find(browser, "#status.fault")


@pytest.mark.parametrize("count", [1, 2])
def test_a_long_name_fits_a_phone(browser, reader, count):
    phone = {"width": 320, "height": 640, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    try:
        visit(browser, reader)
        files = {f"{'scan_' * 40}{number}.pdf": document("rg") for number in range(count)}
        browser.execute_script(DROP, encoded(files))
        status_once(browser, " ms")
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 320
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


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
