"""`paddle.jit.load` on a model with two inputs and two outputs. Recorded with Paddle 2.6.2."""

import json
from pathlib import Path

import numpy as np
import paddle

PREFIX = Path(__file__).resolve().parents[1] / "models" / "pair" / "model"

model = paddle.jit.load(str(PREFIX))
model.eval()
x, ids = np.random.RandomState(0).randn(3, 4).astype("float32"), np.int64([4, 0, 2])
results = model(paddle.to_tensor(x), paddle.to_tensor(ids))
seen = {
    "results": [type(results).__name__, [result.numpy() for result in results]],
    "from arrays": model.forward(x, ids)[0].numpy(),
    "scores": paddle.nn.functional.softmax(results[0]).numpy(),
    # PaddleNLP reads the ops, to see whether a model is quantised.
    "has a relu": any(op.type == "relu" for block in model.program().blocks for op in block.ops),
}
print(json.dumps(seen, default=np.ndarray.tolist))
