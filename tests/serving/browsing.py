"""Driving the server's page in Chromium."""

import base64
import os
import shutil
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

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


@contextmanager
def chromium():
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
    browser.execute_script(DROP, encoded({name: data}))


def encoded(files):
    return [(name, base64.b64encode(data).decode()) for name, data in files.items()]


def click(browser, label):
    (button,) = [each for each in find(browser, "button") if each.text == label]
    button.click()


def note_after(browser, label):
    click(browser, label)
    WebDriverWait(browser, 60, 0.05).until(lambda _: texts(browser, ".note") != ["Working…"])
    return texts(browser, ".note")[0]


def downloaded(browser, label, path):
    behavior = {"behavior": "allow", "downloadPath": str(path.parent)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", behavior)
    assert note_after(browser, label) == f"Downloaded {path.name}."
    WebDriverWait(browser, 60, 0.05).until(lambda _: path.exists() and path.stat().st_size)
    return path.read_bytes()


def pasted(browser):
    area = browser.execute_script("return document.body.appendChild(element('textarea', {}))")
    area.send_keys(webdriver.Keys.CONTROL, "v")
    return area.get_property("value")


@contextmanager
def on_a_phone(browser):
    phone = {"width": 320, "height": 640, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    try:
        yield
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 320
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
