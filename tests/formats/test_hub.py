"""The real huggingface_hub client against a stand-in for the hub, on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from formats.writer import JSON, PAIR, PARAMS
from oarlock.errors import InputError, UnsupportedError
from oarlock.formats import read_model

COMMIT = "0123456789" * 4
FILES = {
    "inference.json": JSON,
    "inference.pdiparams": PARAMS,
    "inference.yml": b"a: 1",
    "config.json": b"{}",
    "best.pdparams": b"\x80\x02 a large checkpoint",
    **{f"old/{name}": content for name, content in PAIR.items()},
}
CLIENT = """
import sys
from oarlock import OarlockError
from oarlock.formats import read_model
for address in sys.argv[1:]:
    try:
        read = read_model(address)
        print(read.dialect, read.weights["w"].tolist(), *read.side_files)
    except OarlockError as error:
        print(str(error).partition(": ")[0])
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.do_HEAD()
        self.wfile.write(body)

    def do_HEAD(self):
        path = urlsplit(self.path).path
        body = self._answer(path) if "/owner/model" in path else None
        self.send_response(404 if body is None else 200)
        if body is None:
            body = b""
            self.send_header("X-Error-Code", "RepoNotFound")
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def _answer(self, path):
        self.server.asked.append(path)
        if "/resolve/" in path:
            return FILES.get(path.split("/", 5)[5])
        if "/tree/" in path:
            entries = [
                {"type": "file", "path": name, "size": len(c), "oid": hashlib.sha1(c).hexdigest()}
                for name, c in FILES.items()
            ]
            return json.dumps(entries).encode()
        siblings = [{"rfilename": name} for name in FILES]
        return json.dumps({"id": "owner/model", "sha": COMMIT, "siblings": siblings}).encode()

    def log_message(self, *_):
        pass


def test_downloads_only_the_model(tmp_path):
    pytest.importorskip("huggingface_hub")
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "HUGGING"))}
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        addresses = ["hf://owner/model", "hf://owner/model@v2/old", "hf://owner/absent"]
        command = [sys.executable, "-c", CLIENT, *addresses]
        done = subprocess.run(command, env=inherited | settings, capture_output=True, text=True)
        server.shutdown()
    assert done.stdout.splitlines() == [
        "pir [1.5, -2.0] inference.yml",
        "legacy [1.5, -2.0]",
        "cannot download hf://owner/absent",
    ], done.stderr
    assert any("/v2" in path for path in server.asked)
    assert not any("pdparams" in path for path in server.asked)


@pytest.mark.parametrize("address", ["hf://", "hf://name", "hf://owner/name/../other"])
def test_a_malformed_address(address):
    with pytest.raises(InputError, match="expected hf://owner/name"):
        read_model(address)


def test_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(UnsupportedError, match=r"oarlock\[hub\]"):
        read_model("hf://owner/name")
