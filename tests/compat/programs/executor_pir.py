"""`Executor` on a PIR model, whose ops hold their results. Recorded with Paddle 3.3.1."""

import json
from pathlib import Path

import numpy as np
import paddle

PREFIX = Path(__file__).resolve().parents[3] / "examples" / "shapes" / "inference"

paddle.enable_static()
executor = paddle.static.Executor(paddle.CPUPlace())
program, feed_names, targets = paddle.static.load_inference_model(str(PREFIX), executor)
feed = {feed_names[0]: np.random.RandomState(0).rand(2, 3, 32, 32).astype("float32")}
seen = {"inputs": feed_names, "run": executor.run(program, feed=feed, fetch_list=targets)}

program, _, targets = paddle.static.load_inference_model(str(PREFIX), executor)
block = program.global_block()
for op in block.ops:
    if op.name() == "pd_op.fetch":  # Paddle crashes on other fetches while this is there.
        block.remove_op(op)
(pool,) = [op for op in block.ops if op.name() == "pd_op.pool2d"]
seen["declared"] = [list(pool.result(0).shape), len(pool.results())]
seen["inner"] = executor.run(program, feed=feed, fetch_list=[*targets, pool.result(0)])
print(json.dumps(seen, default=np.ndarray.tolist))
