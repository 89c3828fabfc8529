"""Runs the examples in README.md and docs/.

A page's `sh` and `python` blocks run from top to bottom, in a folder that holds a copy of
examples/. Its Python blocks share their variables. A block that cannot run here says why on the
line above it: `<!-- not run: REASON -->`.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SHOWN_ONLY = ("text", "json", "yaml", "toml")
EXCUSE = re.compile(r"<!-- not run: \S.* -->\s*")


def examples(page):
    """The language, first line number and code of each block that must run."""
    tokens = MarkdownIt().parse(page.read_text("utf-8"))
    for previous, token in zip([None, *tokens], tokens):
        if token.type != "fence" or token.info in SHOWN_ONLY:
            continue
        line = token.map[0] + 1
        assert token.info in ("sh", "python"), f"{page.name}:{line}: mark it sh, python or text"
        if not (previous and EXCUSE.fullmatch(previous.content)):
            yield token.info, line, token.content
        elif token.info == "python":
            compile(token.content, f"{page.name}:{line}", "exec")


def run_page(page, folder):
    """Runs a page's examples as one script, whose line numbers are the page's."""
    script = ["import subprocess", "examples = {'__name__': '__main__'}"]
    for language, line, code in examples(page):
        if language == "sh":
            if os.name == "nt":
                pytest.skip("Windows has no POSIX shell for this page's examples")
            script.append(f"subprocess.run(['sh', '-exc', {code!r}], check=True)")
        else:
            placed = "\n" * line + code
            script.append(f"exec(compile({placed!r}, {page.name!r}, 'exec'), examples)")
    shutil.copytree(ROOT / "examples", folder / "examples")
    commands = folder / ".bin"
    commands.mkdir()
    for name, arguments in (("oarlock", "-m oarlock"), ("python", "")):
        (commands / name).write_text(
            f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n'
        )
        (commands / name).chmod(0o755)
    return subprocess.run(
        [sys.executable, "-c", "\n".join(script)],
        cwd=folder,
        env={**os.environ, "PATH": f"{commands}{os.pathsep}{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_example_runs(page, tmp_path):
    done = run_page(page, tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)(?:#\S*)?\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("```sh\noarlock inspect nothing\ntrue\n```", False),
        ("```python\nx = 1\n```\n\n- In a list:\n\n  ```python\n  assert x == 2\n  ```", False),
        ("```python\nx = 1\n```\n```sh\ntouch f\n```\n```python\nopen('f' * x)\n```", True),
        ("<!-- not run: it fails -->\n```sh\nfalse\n```", True),
    ],
)
def test_a_broken_example_is_noticed(tmp_path, text, passes):
    (tmp_path / "page.md").write_text(text)
    assert (run_page(tmp_path / "page.md", tmp_path).returncode == 0) == passes
