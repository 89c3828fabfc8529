import os
import sys

import pytest

import oarlock
from oarlock.compat import importer


@pytest.fixture
def installed(monkeypatch):
    for name in ("path", "meta_path"):
        monkeypatch.setattr(sys, name, list(getattr(sys, name)))
    monkeypatch.setattr(os, "environ", dict(os.environ))
    oarlock.compat.install()
    yield
    for name in [name for name in sys.modules if name.split(".")[0] in importer.PACKAGES]:
        del sys.modules[name]
