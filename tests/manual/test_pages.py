"""The examples in README.md and docs/ run, and their links lead somewhere."""

import re

import pytest

from manual.examples import PAGES, ROOT, examples_of, run_page

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_every_example_runs(page, tmp_path):
    status, output = run_page(page, tmp_path)
    assert status == 0, output


@each_page
def test_quotations_are_in_their_sources(page):
    for example in examples_of(page):
        if example.source:
            assert example.code.strip() in (ROOT / example.source).read_text("utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    links = [f"({page.relative_to(ROOT).as_posix()})" for page in others]
    assert [link for link in links if link not in readme.read_text("utf-8")] == []


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("```sh\noarlock inspect nothing\ntrue\n```", False),
        ("```python\nx = 1\n```\n\n- In a list:\n\n  ```python\n  assert x == 2\n  ```", False),
        ("```python\nx = 1\n```\n```sh\ntouch f\n```\n```python\nopen('f' * x)\n```", True),
        ("<!-- needs a tool -->\n```sh\nfalse\n```", True),
        ("<!-- any other excuse -->\n```sh\nfalse\n```", False),
    ],
)
def test_a_broken_example_is_noticed(tmp_path, text, passes):
    (tmp_path / "page.md").write_text(text)
    status, _ = run_page(tmp_path / "page.md", tmp_path)
    assert (status == 0) == passes
