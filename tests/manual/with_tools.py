"""The examples that need more than the extra `test`. `.ci/run` installs their tools."""

import shutil

import pytest

from manual.examples import PAGES, ROOT, examples_of, run_page

NEEDY = [page for page in PAGES if any(example.tool for example in examples_of(page))]


@pytest.mark.parametrize("page", NEEDY, ids=lambda page: page.name)
def test_every_example_runs(page, tmp_path):
    # Copies, since these examples write into a checkout.
    for folder in ("fuzz", "tests", "tools"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    status, output = run_page(page, tmp_path, with_tools=True)
    assert status == 0, output
