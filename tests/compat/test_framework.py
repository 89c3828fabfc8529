"""What toolkits do with the framework at import works, and what needs the real one says so."""

import abc
import copy
import importlib
import runpy
from pathlib import Path

import numpy as np
import pytest

from oarlock import OarlockError

PAIR = Path(__file__).parent / "models" / "pair" / "model"
FEED = {"x": np.zeros((1, 4), np.float32), "ids": np.int64([0])}
ADVICE = r"Oarlock does inference only.*paddle\.jit\.save.*oarlock\.load"


@pytest.fixture
def paddle(installed):
    return importlib.import_module("paddle")


def test_layers_can_be_defined_and_built_but_not_run(paddle):
    from paddle import nn
    from paddle.nn.initializer import TruncatedNormal

    initializer = TruncatedNormal(std=0.02)

    class Head(nn.Layer, metaclass=abc.ABCMeta):
        def __init__(self, act: nn.Layer | None = None):
            super().__init__()
            self.fc = nn.Linear(4, 2, weight_attr=paddle.ParamAttr(initializer=initializer))
            self.steps = nn.Sequential(copy.deepcopy(self.fc), nn.ReLU())

        def forward(self, x):
            return self.steps(x)

    class Norm(nn.BatchNorm2D, abc.ABC):
        pass

    head, x = Head(), paddle.ones([1, 4])
    assert isinstance(head.fc, nn.Linear)
    assert not isinstance(head.fc, nn.Conv2D)
    assert issubclass(Norm, nn.Layer)
    for run in (head, head.forward, head.fc, Norm(4), initializer, head.set_state_dict):
        with pytest.raises(OarlockError, match=ADVICE):
            run(x)


def test_decorators_leave_a_function_as_it_is(paddle):
    for decorator in (
        paddle.no_grad(),
        paddle.no_grad,
        paddle.jit.not_to_static,
        paddle.jit.to_static,
        paddle.jit.to_static(input_spec=[paddle.static.InputSpec([None, 4])]),
        paddle.amp.auto_cast(False),
        paddle.utils.deprecated(since="2.0"),
    ):
        assert decorator(lambda: 7)() == 7


@pytest.mark.parametrize(
    "code",
    [
        "paddle.optimizer.Adam()",
        "paddle.Model(None)",
        "paddle.load('model.pdparams')",
        "paddle.jit.save(None, 'model')",
        "paddle.static.data('x', [1])",
        "paddle.nn.functional.conv2d(x, x)",
        "paddle.to_tensor(1.0, stop_gradient=False)",
        "x.backward()",
        "bool(paddle.some_flag)",
        "paddle.io.DataLoader([], shuffle=True)",
        "list(paddle.io.DistributedBatchSampler([], 1))",
        "runpy.run_module('paddle.distributed.launch')",
    ],
)
def test_training_is_refused_with_advice(paddle, code):
    with pytest.raises(OarlockError, match=ADVICE):
        eval(code, {"paddle": paddle, "runpy": runpy, "x": paddle.ones([1])})


def test_only_the_cpu_is_offered(paddle):
    for choose in (
        lambda: paddle.set_device("gpu"),
        lambda: paddle.disable_static(paddle.CUDAPlace(0)),
        lambda: paddle.static.Executor(paddle.CUDAPlace(0)).run(),
    ):
        with pytest.raises(OarlockError, match="only the CPU"):
            choose()


def test_a_seed_repeats_the_random_numbers(paddle):
    draws = []
    for seed in (1, 1, 2):
        paddle.seed(seed)
        draws.append(paddle.rand([4]).tolist())
    assert draws[0] == draws[1] != draws[2]


def test_an_executor_names_what_is_wrong(paddle):
    executor = paddle.static.Executor()
    program, _, targets = paddle.static.load_inference_model(PAIR, executor)
    with pytest.raises(OarlockError, match=r"no tensor 'relu'.*relu op gives 'relu_0\.tmp_0'"):
        executor.run(program, FEED, ["relu"])
    with pytest.raises(OarlockError, match="ids"):
        executor.run(program, {"x": FEED["x"]}, targets)
    with pytest.raises(OarlockError, match="not 'tmp_0'"):
        executor.run(program, FEED | {"tmp_0": FEED["x"]}, targets)
    with pytest.raises(OarlockError, match="needs the program"):
        executor.run(feed=FEED, fetch_list=targets)


def test_a_loaded_layer_counts_its_inputs(paddle):
    with pytest.raises(OarlockError, match=r"\['x', 'ids'\], but got 1"):
        paddle.jit.load(PAIR)(FEED["x"])
