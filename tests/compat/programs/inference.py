"""paddle.inference as programs use it. Recorded with Paddle 3.3.1."""

import json
from pathlib import Path

import numpy as np
import paddle
from paddle.inference import Config, DataType, PredictorPool, create_predictor

FOLDER = Path(__file__).resolve().parents[3] / "examples" / "shapes"
PROGRAM, WEIGHTS = FOLDER / "inference.json", FOLDER / "inference.pdiparams"
GETTERS = """cpu_math_library_num_threads glog_info_disabled gpu_device_id ir_optim mkldnn_enabled
    model_dir model_from_memory specify_input_name tensorrt_engine_enabled use_gpu use_xpu"""


def picture(seed, *shape):
    return np.random.RandomState(seed).randn(*shape).astype("float32")


def settings(config):
    return {name: getattr(config, name)() for name in GETTERS.split()}


def handles(predictor):
    return (
        predictor.get_input_handle(predictor.get_input_names()[0]),
        predictor.get_output_handle(predictor.get_output_names()[0]),
    )


def predict(predictor, array):
    x, y = handles(predictor)
    x.copy_from_cpu(array)
    predictor.run()
    return y.copy_to_cpu()


seen = {"cuda": paddle.is_compiled_with_cuda(), "device": paddle.get_device()}
config = Config(str(PROGRAM), str(WEIGHTS))
seen["defaults"] = settings(config)
config.disable_gpu()
config.disable_glog_info()
config.disable_mkldnn()
config.switch_ir_optim(False)
config.set_cpu_math_library_num_threads(10)
config.delete_pass("matmul_transpose_reshape_fuse_pass")
seen["settings"] = settings(Config(config))

predictor = create_predictor(Config(config))
seen["names"] = [predictor.get_input_names(), predictor.get_output_names()]
x, y = handles(predictor)
seen["types"] = [x.type() == DataType.FLOAT32, y.type() == DataType.INT64]
x.reshape([1, 3, 64, 32])
seen["shape after reshape"] = x.shape()
array = picture(0, 2, 3, 32, 32)
x.copy_from_cpu(array)
array[:] = 0
seen["shape after copy"] = x.shape()
seen["run returns"] = predictor.run()
y.copy_to_cpu()[:] = 0
predictor.try_shrink_memory()
seen["first"] = [y.copy_to_cpu(), y.shape(), y.lod()]

seen["clone"] = predict(predictor.clone(), picture(1, 1, 3, 32, 32))
predictor.run()
seen["again, after the clone ran"] = y.copy_to_cpu()

x.share_external_data(paddle.to_tensor(picture(2, 1, 3, 40, 24)))
predictor.run()
seen["shared"] = y.copy_to_cpu()
(out,) = predictor.run([paddle.to_tensor(picture(3, 1, 3, 32, 32))])
seen["list"] = [out.numpy(), out.shape, isinstance(out, paddle.Tensor)]
seen["tensors"] = [paddle.to_tensor(v).numpy().dtype.name for v in ([1.5], [1], np.float64([1]))]

pool = PredictorPool(Config(config), 2)
seen["pool"] = [predict(pool.retrieve(n), picture(4 + n, 1, 3, 32, 32)) for n in range(2)]
seen["prefix"] = Path(Config(str(FOLDER), "inference").prog_file()).name
print(json.dumps(seen, default=np.ndarray.tolist))
