"""The predictor of Paddle 1, on ragged input. Recorded with Paddle 1.8.5."""

import json
from pathlib import Path

import numpy as np
import paddle.fluid as fluid
from paddle.fluid.core import AnalysisConfig, PaddleBuf, PaddleTensor, create_paddle_predictor

FOLDER = Path(__file__).resolve().parents[1] / "models" / "tagger"
PROGRAM, WEIGHTS = FOLDER / "__model__", FOLDER / "__params__"
WORDS = np.int64([3, 1, 4, 1, 5, 9, 2])


def described(tensor):
    return [tensor.name, tensor.shape, tensor.lod, int(tensor.dtype), tensor.as_ndarray()]


fluid.Executor(fluid.CPUPlace())
seen = {"cuda": fluid.is_compiled_with_cuda()}
config = AnalysisConfig(str(PROGRAM), str(WEIGHTS))
config.disable_glog_info()
config.switch_ir_optim(False)
predictor = create_paddle_predictor(config)
words = PaddleTensor(WORDS)
words.lod, words.shape = [[0, 2, 7]], [7, 1]
outputs = predictor.run([words])
seen["run"] = [described(tensor) for tensor in outputs]
seen["tags"] = [x.data.int64_data() for x in outputs if x.dtype == fluid.core.PaddleDType.INT64]
buffer = PaddleBuf([1.5, 2.0])
seen["buffer"] = [buffer.length(), buffer.empty(), buffer.float_data(), buffer.int32_data()]

program, weights = PROGRAM.read_bytes(), WEIGHTS.read_bytes()
config = AnalysisConfig("")
config.set_model_buffer(program, len(program), weights, len(weights))
config.switch_ir_optim(False)
config.switch_use_feed_fetch_ops(False)
predictor = create_paddle_predictor(config)
seen["declared"] = predictor.get_input_tensor_shape()
handle = predictor.get_input_tensor(predictor.get_input_names()[0])
handle.set_lod([[0, 4, 5, 7]])
handle.copy_from_cpu(WORDS.reshape(7, 1))
seen["zero copy returns"] = predictor.zero_copy_run()
outputs = [predictor.get_output_tensor(name) for name in predictor.get_output_names()]
seen["zero copy"] = [[x.copy_to_cpu(), x.shape(), x.lod()] for x in outputs]
print(json.dumps(seen, default=np.ndarray.tolist))
