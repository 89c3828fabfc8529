"""The page at / in Chromium. It needs the extra `clients`, so `.ci/run` names it."""

import base64
import os
import shutil
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from cli import pages, toys
from serving.servers import serving

MARKUP = ["<img src=x onerror=alert(1)>", "</td><b>", "&amp;"]
DROP = """
const [name, data] = arguments;
const dataTransfer = new DataTransfer();
dataTransfer.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], name));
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
    WebDriverWait(browser, 60, 0.05).until(lambda _: part in texts(browser, "#status")[0])
    return texts(browser, "#status")[0]


def drop(browser, name, data):
    browser.execute_script(DROP, name, base64.b64encode(data).decode())


def test_a_dropped_document_is_drawn_and_its_text_stays_text(browser, tmp_path):
    detector, recogniser = pages.reader(tmp_path, MARKUP)
    document = pages.pdf(pages.pdf_page(pages.stacked("bg", "r")), None)
    with serving(detector, "--then", recogniser, "--dpi", 72, "--name", "<i>$x") as server:
        visit(browser, server)
        drop(browser, "<u>.pdf", document)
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


def test_a_chosen_picture_is_sent_again_once_the_token_is_typed(browser):
    with serving(toys.SHAPES, token="s3cret") as server:
        visit(browser, server)
        find(browser, "#file")[0].send_keys(str(toys.SHAPES / "sample.png"))
        status_once(browser, "type the server's token")
        find(browser, "#token")[0].send_keys("s3cret\t")
        status_once(browser, " ms")
        assert texts(browser, "td")[1] == "red triangle" and len(find(browser, "img")) == 1
        drop(browser, "notes.txt", b"<b>hi</b>")
        assert "starts with b'<b>hi</b'" in status_once(browser, "notes.txt: ")
        assert find(browser, "section, b") == []


def test_arrays_that_hold_infinity_are_shown(browser, tmp_path):
    ops = [toys.scale("x", "y", float("inf"))]
    model = toys.save_model(tmp_path / "m", {"x": toys.PICTURE}, ops, {"y": toys.PICTURE})
    with serving(model, "--rgb") as server:
        visit(browser, server)
        drop(browser, "a.png", Path(toys.picture(tmp_path / "a.png", (2, 1))).read_bytes())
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
