from functools import partial

import pytest

from oarlock.engines.native.base.target import VECTOR_SHAPES
from oarlock.engines.native.segment import Segment
from properties.budgets import use_budgets
from properties.guards import HAS_GUARDS, guard_native_engine


@pytest.fixture(params=VECTOR_SHAPES)
def every_vector_shape(request, monkeypatch):
    monkeypatch.setenv("OARLOCK_VECTORS", request.param)


@pytest.fixture
def as_processor(monkeypatch):
    """Takes a name for OARLOCK_TWINS and one for OARLOCK_VECTORS. "" is the host's own."""

    def become(emulated, vectors=""):
        monkeypatch.setenv("OARLOCK_TWINS", emulated)
        monkeypatch.setenv("OARLOCK_VECTORS", vectors)

    return become


@pytest.fixture
def set_budgets(monkeypatch):
    """Moves thresholds, so that small graphs reach the paths that large ones take."""
    return partial(use_budgets, monkeypatch)


@pytest.fixture
def guard_pages(monkeypatch):
    if HAS_GUARDS:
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
