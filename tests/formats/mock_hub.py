"""A mock of the Hugging Face hub on loopback, for the real client to talk to."""

import hashlib
import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "0123456789" * 4


class _Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.do_HEAD()
        self.wfile.write(body)

    def do_HEAD(self):
        body = self._answer(urlsplit(self.path).path)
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
        repository = "/".join(path.removeprefix("/api/models").split("/")[1:3])
        if (files := self.server.repositories.get(repository)) is None:
            return None
        self.server.asked.append(path)
        if "/resolve/" in path:
            return files.get(unquote(path.split("/", 5)[5]))
        if "/tree/" in path:
            entries = [
                {"type": "file", "path": name, "size": len(c or b""), "oid": "0" * 40}
                for name, c in files.items()
            ]
            return json.dumps(entries).encode()
        siblings = [{"rfilename": name} for name in files]
        return json.dumps({"id": repository, "sha": COMMIT, "siblings": siblings}).encode()

    def log_message(self, *_):
        pass


@contextmanager
def serving(repositories):
    """Each is its files' contents by name. A content of None is listed, but cannot be fetched."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Hub) as server:
        server.repositories, server.asked = repositories, []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def environment(port, home, **variables):
    """For a process of its own, since the library reads its settings once."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "HUGGING"))}
    settings = {
        "HF_ENDPOINT": f"http://127.0.0.1:{port}",
        "HF_HOME": str(home),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        "no_proxy": "127.0.0.1",
    }
    return inherited | settings | variables
