"""Requests that a web page can make its visitor's browser send. All go to the loopback."""

import asyncio

import pytest
from starlette.responses import Response

from pipeline import toys
from serving.servers import serving

IMAGE = (toys.SHAPES / "sample.png").read_bytes()
QUICK = toys.SHAPES, "--engine", "reference"


@pytest.fixture(scope="module")
def server():
    with serving(*QUICK) as started:
        yield started


@pytest.mark.parametrize(
    "host",
    ["a.test", "a.test:8000", "localhost.a.test", "127.0.0.1.a.test", "a@localhost", "0.0.0.0", ""],
)
def test_another_host_is_refused_on_every_route(server, host):
    for path, body in [("/", None), ("/metrics", None), ("/v2/models", None), ("/predict", IMAGE)]:
        status, error = server.ask(path, body, {"Host": host}).refusal
        assert status == 403 and "--allow-host" in error


@pytest.mark.parametrize(
    "host", ["localhost", "LocalHost.:9", "ocr.localhost", "127.0.0.2:80", "[::1]:8000"]
)
def test_the_loopback_has_many_names_and_a_tunnel_any_port(server, host):
    assert server.ask("/predict", IMAGE, {"Host": host}).status == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://a.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_a_post_from_another_origin_is_refused(server, headers):
    for path in ("/predict", "/v2/models/shapes/infer"):
        status, error = server.ask(path, IMAGE, headers).refusal
        assert status == 403 and "may not use this server" in error
    assert server.ask("/", None, headers).status == 200  # A link to the page still works.


def test_the_servers_own_page_may_post(server):
    assert (
        server.ask("/predict", IMAGE, {"Origin": f"http://127.0.0.1:{server.port}"}).status == 200
    )
    through_proxy = {"Origin": "https://a.test", "Sec-Fetch-Site": "same-origin"}
    assert server.ask("/predict", IMAGE, through_proxy).status == 200


def test_a_proxys_host_can_be_named():
    names = "--allow-host", "https://OCR.test:8443/app", "--allow-host", "b.test, c.test"
    with serving(*QUICK, *names) as server:
        for name, status in [("ocr.test", 200), ("c.test:81", 200), ("x.ocr.test", 403)]:
            for headers in ({"Host": name}, {"Origin": f"http://{name}"}):
                assert server.ask("/predict", IMAGE, headers).status == status
        assert server.ask("/predict", IMAGE).status == 200


def test_a_token_is_enough_from_any_host():
    with serving(*QUICK, token="s3cret") as server:
        headers = {"Host": "a.test", "Origin": "https://b.test"}
        assert server.ask("/predict", IMAGE, headers).status == 401
        headers["Authorization"] = "Bearer s3cret"
        assert server.ask("/predict", IMAGE, headers).status == 200


@pytest.mark.parametrize(
    ("allowed", "headers", "status"),
    [
        ([], {"host": "ocr:8000"}, 200),
        ([], {"host": "ocr:8000", "origin": "http://a.test"}, 403),
        (["ocr"], {"host": "ocr:8000"}, 200),
        (["ocr"], {"host": "192.0.2.1:8000"}, 200),
        (["ocr"], {"host": "a.test"}, 403),
    ],
)
def test_off_the_loopback_hosts_are_checked_only_if_some_are_named(allowed, headers, status):
    from oarlock.serving.access import Access, RefusingOtherSites

    sent = []

    async def send(message):
        sent.append(message)

    app = RefusingOtherSites(Response(), Access(None, "0.0.0.0", False, frozenset(allowed)))
    pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
    asyncio.run(app({"type": "http", "method": "POST", "headers": pairs}, None, send))
    assert sent[0]["status"] == status
