"""Each engine behind one interface, with the fastest settings known for it.

This file runs in the peers' environments, the oldest of which has Python 3.7.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Callable

    Feed = dict[str, np.ndarray]
    Runner = Callable[[Feed], list[Any]]

LOD = ".lod"


def oarlock_runner(threads: int, feed: Feed, path: str, **options: str) -> Runner:
    import oarlock

    predictor = oarlock.load(path).compile(threads=threads, **options)

    def run(feed: Feed, timeout: float | None = None) -> list[Any]:
        inputs: dict[str, Any] = dense(feed)
        for name in inputs:
            if name + LOD in feed:
                inputs[name] = oarlock.LoDTensor(feed[name], [feed[name + LOD]])
        return list(predictor.run(inputs, timeout))

    return run


def paddle_runner(
    threads: int, feed: Feed, program: str, params: str | None, onednn: bool, optimize: bool
) -> Runner:
    import paddle

    fluid = paddle.__version__.startswith("1.")
    if fluid:
        from paddle.fluid.core import AnalysisConfig as Config
        from paddle.fluid.core import create_paddle_predictor as create_predictor
    else:
        from paddle.inference import Config, create_predictor

    config = Config(program, params) if params else Config(os.path.dirname(program))
    config.disable_gpu()
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(threads)
    config.switch_ir_optim(optimize)
    config.switch_use_feed_fetch_ops(False)
    if onednn:
        config.enable_mkldnn()
        config.set_mkldnn_cache_capacity(10)
    elif hasattr(config, "disable_mkldnn"):
        config.disable_mkldnn()
    if optimize and not fluid and not program.endswith(".json"):
        config.enable_memory_optim()
    predictor = create_predictor(config)
    input_handle = predictor.get_input_tensor if fluid else predictor.get_input_handle
    output_handle = predictor.get_output_tensor if fluid else predictor.get_output_handle
    execute = predictor.zero_copy_run if fluid else predictor.run
    inputs = {name: input_handle(name) for name in predictor.get_input_names()}
    output_names = predictor.get_output_names()

    def run(feed: Feed) -> list[Any]:
        for name, handle in inputs.items():
            handle.copy_from_cpu(feed[name])
            if name + LOD in feed:
                handle.set_lod([feed[name + LOD].tolist()])
        execute()
        return [output_handle(name).copy_to_cpu() for name in output_names]

    return run


def fluid_runner(threads: int, feed: Feed, program: str, params: str | None) -> Runner:
    """Paddle 1.8's executor, the oracle for ops that later releases dropped."""
    from paddle import fluid

    place = fluid.CPUPlace()
    executor = fluid.Executor(place)
    folder, program_name = os.path.split(program)
    loaded, _, fetches = fluid.io.load_inference_model(
        folder, executor, program_name, params and os.path.basename(params)
    )

    def run(feed: Feed) -> list[Any]:
        tensors = {}
        for name, array in dense(feed).items():
            tensors[name] = fluid.LoDTensor()
            tensors[name].set(array, place)
            if name + LOD in feed:
                tensors[name].set_lod([feed[name + LOD].tolist()])
        return [np.array(t) for t in executor.run(loaded, tensors, fetches, return_numpy=False)]

    return run


def lite_runner(threads: int, feed: Feed, program: str, params: str) -> Runner:
    import tempfile

    from paddlelite import lite

    with tempfile.TemporaryDirectory() as folder:
        converter = lite.Opt()
        converter.set_model_file(program)
        converter.set_param_file(params)
        converter.set_valid_places("x86")
        converter.set_model_type("naive_buffer")
        converter.set_optimize_out(f"{folder}/model")
        converter.run()
        config = lite.MobileConfig()
        config.set_model_from_file(f"{folder}/model.nb")
        predictor = lite.create_paddle_predictor(config)
    inputs = {name: predictor.get_input_by_name(name) for name in predictor.get_input_names()}
    count = len(predictor.get_output_names())

    def run(feed: Feed) -> list[Any]:
        for name, tensor in inputs.items():
            tensor.from_numpy(feed[name])
        predictor.run()
        return [predictor.get_output(index).numpy() for index in range(count)]

    return run


def library_runner(
    threads: int, feed: Feed, path: str, names: list[str], dtypes: list[str]
) -> Runner:
    """A library from `oarlock compile`. A tensor is ten words: its data, its rank and its dims."""
    import ctypes

    library = ctypes.CDLL(path)
    library.model_open.restype, library.model_error.restype = ctypes.c_void_p, ctypes.c_char_p
    model = ctypes.c_void_p(library.model_open(threads))
    inputs, outputs = ((ctypes.c_int64 * 10 * len(each))() for each in (names, dtypes))

    def run(feed: Feed) -> list[Any]:
        arrays = [np.ascontiguousarray(feed[name]) for name in names]
        for tensor, array in zip(inputs, arrays):
            tensor[: 2 + array.ndim] = [array.ctypes.data, array.ndim, *array.shape]
        if library.model_run(model, inputs, outputs):
            raise RuntimeError(library.model_error(model).decode())
        memories = ((ctypes.c_char * (1 << 40)).from_address(tensor[0]) for tensor in outputs)
        shapes = (tensor[2 : 2 + tensor[1]] for tensor in outputs)
        return list(map(np.ndarray, shapes, dtypes, memories))

    return run


def onnxruntime_runner(threads: int, feed: Feed, path: str, fixed_shapes: bool) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    providers = ["CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(path, options, providers=providers)
    if fixed_shapes:
        for declared in session.get_inputs():
            for dim, size in zip(declared.shape, feed[declared.name].shape):
                if isinstance(dim, str):
                    options.add_free_dimension_override_by_name(dim, size)
        session = onnxruntime.InferenceSession(path, options, providers=providers)
    return lambda feed: list(session.run(None, feed))


def openvino_runner(
    threads: int, feed: Feed, path: str, fixed_shapes: bool, float32: bool, cache: str | None = None
) -> Runner:
    import openvino

    core = openvino.Core()
    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    if float32:
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    if cache:
        core.set_property({"CACHE_DIR": cache})
    model = path
    if fixed_shapes:
        model = core.read_model(path)
        model.reshape({name: list(array.shape) for name, array in feed.items()})
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda feed: list(request.infer(feed, share_inputs=True).to_tuple())


def dense(feed: Feed) -> Feed:
    return {name: array for name, array in feed.items() if not name.endswith(LOD)}


RUNNERS: dict[str, Callable[..., Runner]] = {
    "oarlock": oarlock_runner,
    "paddle": paddle_runner,
    "fluid": fluid_runner,
    "lite": lite_runner,
    "library": library_runner,
    "onnxruntime": onnxruntime_runner,
    "openvino": openvino_runner,
}
