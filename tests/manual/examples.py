"""Finds and runs the examples in README.md and docs/.

A page's `sh` and `python` blocks run from top to bottom, in a folder that holds a copy of
examples/ and stand-ins for the published models that they name. Its Python blocks share their
variables. A comment on the line above a block changes that:

    <!-- needs TOOL -->         with_tools.py runs it, since the extra `test` lacks the tool
    <!-- quoted from PATH -->   it runs as a part of that file, which must hold it
"""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import pytest
from markdown_it import MarkdownIt

from manual import published

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SHOWN_ONLY = ("text", "json", "yaml", "toml")
MARK = re.compile(r"<!-- (?:needs (?P<tool>\S.*)|quoted from (?P<source>\S+)) -->\s*")
COMMANDS = {"python": "", "oarlock": "-m oarlock", "dask": "-m dask", "pytest": "-m pytest"}
PORTS = ("8000", "8786")


class Example(NamedTuple):
    language: str
    line: int
    code: str
    tool: str | None
    source: str | None


def examples_of(page):
    tokens = MarkdownIt().parse(page.read_text("utf-8"))
    for previous, token in zip([None, *tokens], tokens):
        if token.type != "fence" or token.info in SHOWN_ONLY:
            continue
        line = token.map[0] + 1
        assert token.info in ("sh", "python"), f"{page.name}:{line}: mark it sh, python or text"
        mark = previous and MARK.fullmatch(previous.content)
        yield Example(token.info, line, token.content, *(mark.groups() if mark else (None, None)))


def run_page(page, folder, with_tools=False):
    """The exit status and the output of a page's examples, run as one script."""
    chosen = [e for e in examples_of(page) if not e.source and (with_tools or not e.tool)]
    if os.name == "nt" and any(example.language == "sh" for example in chosen):
        pytest.skip("Windows has no POSIX shell for this page's examples")
    shutil.copytree(ROOT / "examples", folder / "examples")
    published.lay_out(folder, "".join(example.code for example in chosen))
    path = f"{_commands(folder)}{os.pathsep}{os.environ['PATH']}"
    # A file, since a server in the background would hold a pipe open.
    with tempfile.TemporaryFile("w+", encoding="utf-8") as log:
        process = subprocess.Popen(
            [sys.executable, "-c", _script(page, chosen)],
            cwd=folder,
            # An example must not install or download.
            env={**os.environ, "PATH": path, "PIP_NO_INDEX": "1", "HF_HUB_OFFLINE": "1"},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            status = process.wait(300)
        finally:
            _stop_all(process)
        log.seek(0)
        return status, log.read()


def _script(page, chosen):
    script = ["import subprocess", "examples = {'__name__': '__main__'}"]
    ports = _free_ports()
    for example in chosen:
        code = re.sub(rf"\b({'|'.join(PORTS)})\b", lambda port: ports[port[0]], example.code)
        if example.language == "sh":
            script.append(f"subprocess.run(['sh', '-exc', {code!r}], check=True)")
        else:
            placed = "\n" * example.line + code  # so that tracebacks give the page's lines
            script.append(f"exec(compile({placed!r}, {page.name!r}, 'exec'), examples)")
    return "\n".join(script)


def _free_ports():
    with ExitStack() as held:
        listeners = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in PORTS]
        return {port: str(each.getsockname()[1]) for port, each in zip(PORTS, listeners)}


def _commands(folder):
    commands = folder / ".bin"
    commands.mkdir()
    for name, arguments in COMMANDS.items():
        script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n'
        (commands / name).write_text(script)
        (commands / name).chmod(0o755)
    return commands


def _stop_all(process):
    process.kill()
    if os.name != "nt":
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
