"""`oarlock serve` in a process of its own, on a free port of the loopback."""

import http.client
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

import psutil
from prometheus_client.parser import text_string_to_metric_families


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def refusal(self):
        return self.status, self.json["error"]


class Server:
    def __init__(self, process, port, log):
        self.process, self.port, self._log = process, port, log

    @property
    def log(self):
        self._log.seek(0)
        return self._log.read()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def send_raw(self, data):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=20)
        connection.sendall(data)
        return connection

    def begin(self, path, body=None, headers=()):
        """Sends a request, for `finish` to take the answer. A dict is sent as JSON."""
        connection = self.connect()
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, body, dict(headers))
        return connection

    def ask(self, path, body=None, headers=()):
        return finish(self.begin(path, body, headers))

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.ask("/metrics").body.decode())
        samples = [sample for family in families for sample in family.samples]
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def wait_for(self, running, queued):
        names = "oarlock_requests_running", "oarlock_requests_queued"
        wait_until(lambda: tuple(map(self.metric, names)) == (running, queued))


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def answer_on(connection):
    """The next answer on a socket."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    return Answer(response.status, response.headers, response.read())


def finish(connection):
    with closing(connection):
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())


@contextmanager
def serving(*arguments, token=None):
    env = {name: value for name, value in os.environ.items() if name != "OARLOCK_TOKEN"}
    env |= {"OARLOCK_TOKEN": token} if token else {}
    command = [sys.executable, "-m", "oarlock", "serve", *map(str, arguments), "--port", "0"]
    with (
        tempfile.TemporaryFile("a+", encoding="utf-8") as log,
        subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            ready = re.search(rb"is ready at http://127\.0\.0\.1:(\d+)", process.stdout.readline())
            server = Server(process, int(ready[1]) if ready else None, log)
            assert ready, server.log
            yield server
            assert "Traceback" not in server.log, server.log
        finally:
            children = psutil.Process(process.pid).children() if process.poll() is None else []
            process.kill()
            for child in children:  # One that is drawing a slow page would go on to its deadline.
                with suppress(psutil.NoSuchProcess):
                    child.kill()


def saved(folder, files):
    """A model of `model.handmade`, as a folder."""
    program, params = files
    folder.mkdir()
    (folder / "inference.pdmodel").write_bytes(program)
    if params:
        (folder / "inference.pdiparams").write_bytes(params)
    return folder


def tensor(name, data, shape, datatype="FP32"):
    return {"name": name, "datatype": datatype, "shape": shape, "data": data}
