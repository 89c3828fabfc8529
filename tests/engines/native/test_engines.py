"""What every engine promises about graphs, memory and profiles."""

import gc
import weakref
from pathlib import Path

import numpy as np
import pytest

import oarlock
from engines.native.agreement import conv, native, noise
from oarlock.core.ops.control import If
from oarlock.engines import ENGINES, Options, create_engine
from oarlock.engines.native.base import caches, memory
from oarlock.engines.native.base.memory import WeightStore
from oarlock.engines.native.base.target import Budgets, Caches
from oarlock.model.model import graph_of as graph_of_model
from oarlock.model.predictor import with_threads

SHAPES = Path(__file__).parents[3] / "examples" / "shapes"
IMAGE = np.zeros((1, 3, 32, 32), "float32")


def described(graph):
    values = [value for node in graph.walk() for value in (*node.inputs, *node.outputs)]
    return str(graph), [(id(v), id(v.type), v.name, id(v.producer)) for v in values]


@pytest.mark.parametrize("name", ENGINES)
def test_compiling_leaves_the_graph_untouched(name):
    graph = graph_of_model(oarlock.load(SHAPES))
    before = described(graph)
    engine = create_engine(name, graph, Options(1))
    assert described(graph) == before
    assert sum(step.seconds for step in engine.profile([IMAGE])) > 0


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("through", [lambda model: model, lambda model: model.compile()])
def test_a_dropped_model_frees_its_memory_at_once(through, monkeypatch, no_collector):
    mapped, made = memory.mapped, []

    def watched(nbytes):
        array = mapped(nbytes)
        made.append(weakref.ref(array.base))
        return array

    monkeypatch.setattr(memory, "mapped", watched)
    model = oarlock.load(SHAPES)
    constants = (v.constant for node in graph_of_model(model).nodes for v in node.inputs)
    made += [weakref.ref(array) for array in constants if array is not None and array.ndim == 4]
    runner = through(model)
    for side in (32, 40, 48):  # planned, traced and replayed
        runner.run({"x": np.zeros((1, 3, side, side), "float32")})
    other = oarlock.load(SHAPES)
    owned = len(made)
    other.run({"x": IMAGE})
    del model, runner
    assert owned > 3
    assert [ref() is None for ref in made[:owned]] == [True] * owned


def test_a_run_leaves_the_collector_on(monkeypatch):
    model, switched = oarlock.load(SHAPES), []
    monkeypatch.setattr(gc, "disable", lambda: switched.append(1))
    for side in (32, 40):
        model.run({"x": np.zeros((1, 3, side, side), "float32")})
    assert switched == []


def test_which_outputs_are_fresh():
    def build(g, x, condition):
        y = conv(g, x, 4, 4)
        with g.region() as then:
            then.outputs = [g.add(x, 1), g.add(x, 2)]
        with g.region() as otherwise:
            otherwise.outputs = [g.add(x, 3), y]
        either = g.emit_regions(If(), [condition], [then, otherwise], [x.type, x.type])
        return [y, y, x, g.constant(noise(3)), g.shape(x), *either]

    arrays = [noise(1, 4, 3, 3), np.array([False])]
    engine = native(build, arrays)
    assert engine.fresh_outputs == {0, 4, 5}
    first, second = engine.run(arrays), engine.run(arrays)
    for index in engine.fresh_outputs:
        assert first[index].flags.carray
        assert not any(np.shares_memory(first[index], other) for other in second + arrays)


def test_budgets_follow_the_second_cache():
    small, large = (Budgets.for_caches(Caches(32 << 10, n << 10)) for n in (512, 2048))
    assert (small.strip_bytes, large.strip_bytes) == (192 << 10, 768 << 10)
    assert Budgets.for_caches(Caches(0, 1 << 30)) == large


def test_a_cache_that_cores_share_is_divided_among_them(tmp_path):
    entries = [
        ("Data", 1, "48K", "03"),
        ("Instruction", 1, "32K", "03"),
        ("Unified", 2, "4096K", "0,ff"),
    ]
    files = {"topology/thread_siblings": "03"}
    for index, entry in enumerate(entries):
        names = (
            f"cache/index{index}/{name}" for name in ("type", "level", "size", "shared_cpu_map")
        )
        files.update(zip(names, entry))
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert caches.on_linux(tmp_path) == {1: 48 << 10, 2: 1 << 20}


def test_an_engine_with_other_threads_packs_no_weights_again(monkeypatch):
    predictor = oarlock.load(Path(__file__).parents[3] / "examples" / "shapes").compile(threads=2)
    inputs = {"x": np.random.default_rng(0).random((1, 3, 96, 96), np.float32)}
    (expected,) = predictor.run(inputs)
    monkeypatch.setattr(WeightStore, "zeros", None)
    assert np.array_equal(with_threads(predictor, 1).run(inputs)[0], expected)
