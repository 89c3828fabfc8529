"""Runs each model in a folder on Paddle, Paddle Lite or OpenVINO, in their own Python.

    python worker.py RUNTIME FOLDER

FOLDER/NAME holds model.pdmodel and feeds.pickle, and gains outputs.pickle and log.txt.
"""

import os
import pickle
import signal
import sys
from pathlib import Path

import numpy as np

SECONDS = 300
SECONDS_FOR_SMALL = 20
SMALL_BYTES = 1 << 20


def on_paddle(folder, feeds, optimized):
    from paddle import inference

    config = inference.Config()
    config.set_prog_file(f"{folder}/model.pdmodel")
    if os.path.getsize(f"{folder}/model.pdiparams"):
        config.set_params_file(f"{folder}/model.pdiparams")
    config.disable_glog_info()
    if not optimized:
        config.switch_ir_optim(False)
    predictor = inference.create_predictor(config)
    for feed in feeds:
        for name in predictor.get_input_names():
            array, lod = feed[name]
            handle = predictor.get_input_handle(name)
            handle.copy_from_cpu(array)
            if lod:
                handle.set_lod(lod)
        predictor.run()
        handles = map(predictor.get_output_handle, predictor.get_output_names())
        yield [handle.copy_to_cpu() for handle in handles]


def convert_for_lite(folder, target):
    from paddlelite import lite

    converter = lite.Opt()
    converter.set_model_file(f"{folder}/model.pdmodel")
    converter.set_param_file(f"{folder}/model.pdiparams")
    converter.set_valid_places(target)
    converter.set_model_type("naive_buffer")
    converter.set_optimize_out(f"{folder}/{target}")
    converter.run()


def on_lite(folder, feeds):
    from paddlelite import lite

    convert_for_lite(folder, "x86")
    config = lite.MobileConfig()
    config.set_model_from_file(f"{folder}/x86.nb")
    for feed in feeds:
        # Its x86 convolutions are compiled for the first size that they see.
        predictor = lite.create_paddle_predictor(config)
        KEPT.append(predictor)
        for index, (array, lod) in enumerate(feed.values()):  # The converter may rename inputs.
            predictor.get_input(index).from_numpy(array)
            if lod:
                predictor.get_input(index).set_lod(lod)
        predictor.run()
        count = len(predictor.get_output_names())
        KEPT.append([predictor.get_output(index).numpy() for index in range(count)])
        yield [array.copy() for array in KEPT[-1]]


def on_openvino(folder, feeds):
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32"}
    compiled = openvino.Core().compile_model(f"{folder}/model.pdmodel", "CPU", settings)
    used = {name for port in compiled.inputs for name in port.names}
    for feed in feeds:
        yield compiled({k: array for k, (array, _) in feed.items() if k in used}).to_tuple()


KEPT = []  # Lite's Python binding would free the outputs twice.
RUNTIMES = {
    "paddle": lambda folder, feeds: on_paddle(folder, feeds, optimized=True),
    "paddle-unoptimized": lambda folder, feeds: on_paddle(folder, feeds, optimized=False),
    "lite": on_lite,
    "lite-arm": lambda folder, feeds: convert_for_lite(folder, "arm") or [],
    "openvino": on_openvino,
}
MODULES = {"paddle": "paddle", "lite": "paddlelite.lite", "openvino": "openvino"}


def answer(runtime, folder):
    log = os.open(folder / "log.txt", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(log, 1)
    os.dup2(log, 2)
    is_small = (folder / "model.pdiparams").stat().st_size < SMALL_BYTES
    signal.alarm(SECONDS_FOR_SMALL if is_small else SECONDS)
    feeds = [
        {
            name: (np.frombuffer(data, dtype).reshape(shape).copy(), lod)
            for name, (dtype, shape, data, lod) in feed.items()
        }
        for feed in pickle.loads((folder / "feeds.pickle").read_bytes())
    ]
    try:
        outputs = list(RUNTIMES[runtime](folder, feeds))
    except Exception as error:
        print(error, flush=True)
        return
    plain = [[(y.dtype.name, y.shape, y.tobytes()) for y in each] for each in outputs]
    (folder / "outputs.pickle").write_bytes(pickle.dumps(plain))


def main(runtime, top):
    sys.modules["openvino_telemetry"] = None  # It would call home.
    __import__(MODULES[runtime.partition("-")[0]])
    for folder in sorted(Path(top).iterdir()):
        if not os.fork():  # Some files bring the runtime down.
            answer(runtime, folder)
            os._exit(0)
        os.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
