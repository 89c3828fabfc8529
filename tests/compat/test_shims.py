"""Where the shims go beyond Paddle or stop short of it."""

import importlib.metadata
import importlib.util
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

import oarlock
from model import handmade
from oarlock import OarlockError
from oarlock.compat import importer

X = handmade.whole_numbers(1, 1, 3, 8, 8)

pytestmark = pytest.mark.usefixtures("installed")


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / "model.pdmodel", tmp_path / "model.pdiparams"]
    for path, data in zip(paths, handmade.convolution()):
        path.write_bytes(data)
    return [str(path) for path in paths]


@pytest.fixture
def inference():
    return importlib.import_module("paddle.inference")


def test_paddle_is_found_before_it_is_loaded():
    assert importlib.util.find_spec("paddle") is not None
    assert "paddle" not in sys.modules
    assert importlib.metadata.version("paddle2onnx") == __import__("paddle2onnx").__version__


@pytest.mark.parametrize("module", [x for x in importer._CONTENTS if x.startswith("paddle")])
def test_every_listed_module_imports(module):
    assert importer.is_shim(importlib.import_module(module))


def test_probes_of_the_inference_api_get_the_truth(inference):
    assert hasattr(inference.Config(), "set_mkldnn_cache_capacity")
    assert not hasattr(inference.Config(), "enable_time_travel")
    assert not hasattr(inference, "TimeMachine")


def test_threads_that_share_handles_get_their_own_answers(inference, files):
    predictor = inference.create_predictor(inference.Config(*files))
    x, y = predictor.get_input_handle("x"), predictor.get_output_handle("y")
    in_step = threading.Barrier(4, timeout=60)

    def is_right(seed):
        array = handmade.whole_numbers(seed, 1, 3, 8, 8)
        for step in (lambda: x.copy_from_cpu(array), predictor.run):
            step()
            in_step.wait()
        return np.array_equal(y.copy_to_cpu(), handmade.convolved(array))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(4)))


def test_a_failed_run_leaves_no_stale_output(inference, files):
    predictor = inference.create_predictor(inference.Config(*files))
    with pytest.raises(OarlockError, match="'x' holds no data"):
        predictor.run()
    predictor.get_input_handle("x").copy_from_cpu(X)
    predictor.run()
    predictor.get_input_handle("x").copy_from_cpu(X[:, :1])
    with pytest.raises(OarlockError, match="3 channels"):
        predictor.run()
    with pytest.raises(OarlockError, match="'y' holds no data"):
        predictor.get_output_handle("y").copy_to_cpu()
    with pytest.raises(OarlockError, match=r"no input 'image'.*\['x'\]"):
        predictor.get_input_handle("image")


@pytest.mark.parametrize(("asked", "given"), [(1, 1), (3, 3), (10, None), (0, None)])
def test_a_thread_count_never_exceeds_the_machine(inference, files, monkeypatch, asked, given):
    monkeypatch.setattr("oarlock.machine.cores.default_threads", lambda: 4)
    config = inference.Config(*files)
    config.set_cpu_math_library_num_threads(asked)
    assert config._compile()._settings["threads"] == given


def test_a_gpu_goes_to_onnx_runtime_or_is_refused(inference, files, monkeypatch):
    config = inference.Config(*files)
    config.enable_use_gpu(100, 1)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(OarlockError, match="onnxruntime-gpu"):
        inference.create_predictor(config)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(oarlock.Model, "compile", lambda model, *settings: settings)
    engine, _, providers = config._compile()
    assert (engine, providers[0]) == ("onnxruntime", ("CUDAExecutionProvider", {"device_id": 1}))


def test_switches_that_would_change_a_result_are_not_passed_over(inference):
    with pytest.warns(UserWarning, match="enable_tensorrt_engine has no effect"):
        inference.Config().enable_tensorrt_engine()
    for name in ("enable_xpu", "enable_custom_device", "enable_low_precision_io"):
        with pytest.raises(OarlockError, match=name):
            getattr(inference.Config(), name)("npu")


def test_lite_runs_a_paddle_model_on_the_first_cpu_place(files):
    from paddlelite import lite

    config = lite.CxxConfig()
    config.set_model_file(files[0])
    config.set_param_file(files[1])
    with pytest.raises(OarlockError, match="OpenCL"):
        config.set_valid_places([lite.Place(lite.TargetType.OpenCL)])
    config.set_valid_places([lite.Place(lite.TargetType.OpenCL), lite.Place(lite.TargetType.ARM)])
    predictor = lite.create_paddle_predictor(config)
    with pytest.raises(OarlockError, match="call resize first"):
        predictor.get_input(0).set_float_data(X.ravel())
    predictor.get_input(0).from_numpy(X)
    predictor.run()
    np.testing.assert_array_equal(predictor.get_output(0).numpy(), handmade.convolved(X))
    with pytest.raises(OarlockError, match="holds float32, not int32"):
        predictor.get_output(0).int32_data()
    with pytest.raises(OarlockError, match="writes no Lite models"):
        lite.Opt()


def assert_converted(data, opset, output="y"):
    assert onnx.load_from_string(data).opset_import[0].version == opset
    (y,) = onnxruntime.InferenceSession(data).run([output], {"x": X})
    np.testing.assert_array_equal(y, handmade.convolved(X))


def test_paddle2onnx_returns_bytes_or_writes_a_file(files, tmp_path):
    import paddle2onnx

    assert_converted(paddle2onnx.export(*files), 7)
    target = tmp_path / "new" / "model.onnx"
    keywords = {"model_file": files[0], "params_file": files[1], "opset_version": 13}
    assert paddle2onnx.export(**keywords, save_file=str(target)) is None
    assert_converted(target.read_bytes(), 13)
    paddle2onnx.command.program2onnx(tmp_path, target, output_names=["scores"])
    assert_converted(target.read_bytes(), 9, "scores")


def test_paddle2onnx_export_takes_shapes_and_names(files):
    import paddle2onnx

    for export in (paddle2onnx.export, paddle2onnx.command.c_paddle_to_onnx):
        data = export(*files, input_shape_dict={"x": [1, 3, -1, 8]}, output_names=["scores"])
        dims = onnx.load_from_string(data).graph.input[0].type.tensor_type.shape.dim
        assert [dim.dim_param or dim.dim_value for dim in dims] == [1, 3, "x_dim2", 8]
        assert_converted(data, 7, "scores")


def test_paddle2onnx_names_what_it_cannot_take(files, tmp_path):
    import paddle2onnx

    with pytest.raises(OarlockError, match=r"paddle2onnx\.export.*'input_spec'") as raised:
        paddle2onnx.export(*files, input_spec=[])
    assert isinstance(raised.value, TypeError)
    with pytest.raises(OarlockError, match="no input 'image'"):
        paddle2onnx.export(*files, input_shape_dict={"image": [1, 3, 8, 8]})
    with pytest.raises(OarlockError, match="paddle_lite_opt"):
        paddle2onnx.export(*files, tmp_path / "model.NB")
    with pytest.raises(OarlockError, match="paddle_lite_opt"):
        paddle2onnx.command.program2onnx(tmp_path, tmp_path / "model.nb")


@pytest.mark.parametrize("flags", [4, 5], ids=["release 1", "release 2"])
def test_paddle2onnx_takes_both_orders_of_positional_arguments(files, flags):
    import paddle2onnx

    leading = [*files, None, 13, True, *[True] * flags]
    half = onnx.load_from_string(paddle2onnx.export(*leading, {}, "onnxruntime", "", "", True))
    assert onnx.TensorProto.FLOAT16 in {weight.data_type for weight in half.graph.initializer}
    with pytest.raises(OarlockError, match="relu"):
        paddle2onnx.export(*leading, {"relu": "MyRelu"})
