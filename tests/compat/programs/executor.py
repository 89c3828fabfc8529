"""`load_inference_model` and `Executor`, with inner fetches. Recorded with Paddle 2.6.2."""

import json
from pathlib import Path

import numpy as np
import paddle

PREFIX = Path(__file__).resolve().parents[1] / "models" / "pair" / "model"
FEED = {"x": np.random.RandomState(0).randn(3, 4).astype("float32"), "ids": np.int64([4, 0, 2])}


def described(arrays):
    return [[array.dtype.name, array.shape, array] for array in arrays]


paddle.enable_static()
executor = paddle.static.Executor(paddle.CPUPlace())
executor.run(paddle.static.default_startup_program())
program, feed_names, targets = paddle.static.load_inference_model(str(PREFIX), executor)
block = program.global_block()
ops = [op for op in block.ops if op.type not in ("feed", "fetch")]
seen = {
    "inputs": [[name, block.var(name).shape] for name in feed_names],
    "outputs": [[target.name, target.shape] for target in targets],
    "ops": [[op.type, sorted(op.input_arg_names), sorted(op.output_arg_names)] for op in ops],
    "run": described(executor.run(program, feed=FEED, fetch_list=targets)),
    "reversed": described(executor.run(program, FEED, targets[::-1])),
}
inner = [op.output("Out")[0] for op in ops if op.type in ("matmul_v2", "relu")]
seen["inner"] = described(executor.run(program, feed=FEED, fetch_list=[*inner, targets[0]]))
seen["slots"] = [ops[0].input_names, ops[0].input("Y"), ops[0].output_names]
seen["by variable"] = described(executor.run(program, FEED, [block.var(name) for name in inner]))
seen["weight and input"] = described(executor.run(program, FEED, ["linear_0.b_0", "ids"]))
tensor = executor.run(program, FEED, [inner[1]], return_numpy=False)[0]
seen["as a tensor"] = [tensor.shape(), np.array(tensor)]

program, _, targets = paddle.static.load_inference_model(
    str(PREFIX.parent), executor, model_filename="model.pdmodel", params_filename="model.pdiparams"
)
seen["by file names"] = described(executor.run(program, FEED, targets))
print(json.dumps(seen, default=np.ndarray.tolist))
