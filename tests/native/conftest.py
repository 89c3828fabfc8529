import os

import pytest

from oarlock.engines.native.codegen.target import VECTOR_SHAPES
from oarlock.engines.native.segment import Segment
from properties.guards import guard_native_engine


@pytest.fixture(params=VECTOR_SHAPES)
def every_vector_shape(request, monkeypatch):
    monkeypatch.setenv("OARLOCK_VECTORS", request.param)


@pytest.fixture
def guard_pages(monkeypatch):
    if os.name == "posix":
        guard_native_engine(monkeypatch, True, separate=False)


@pytest.fixture
def plannings(monkeypatch):
    """Grows by one each time that a segment is planned in Python."""
    planned, template = [], Segment.template

    def counted(segment, *arguments, **options):
        planned.append(segment)
        return template(segment, *arguments, **options)

    monkeypatch.setattr(Segment, "template", counted)
    return planned
