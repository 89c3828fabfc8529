"""The `Executor` of Paddle 1, on ragged input. Recorded with Paddle 1.8.5."""

import json
from pathlib import Path

import numpy as np
import paddle.fluid as fluid

FOLDER = Path(__file__).resolve().parents[1] / "models" / "tagger"


def described(tensors):
    return [[x.shape(), x.lod(), x.recursive_sequence_lengths(), np.array(x)] for x in tensors]


place = fluid.CPUPlace()
executor = fluid.Executor(place)
with fluid.scope_guard(fluid.core.Scope()):
    program, feed_names, targets = fluid.io.load_inference_model(
        dirname=str(FOLDER), executor=executor, params_filename="__params__"
    )
    seen = {"names": [feed_names, [target.name for target in targets]]}
    feed = {feed_names[0]: fluid.create_lod_tensor([[3, 1], [4, 1, 5, 9, 2]], [[2, 5]], place)}
    seen["run"] = described(executor.run(program, feed, targets, return_numpy=False))

    words = fluid.LoDTensor()
    words.set(np.int64([[3], [1], [4]]), place)
    words.set_lod([[0, 1, 3]])
    feed = {feed_names[0]: words}
    seen["by offsets"] = described(executor.run(program, feed, targets, return_numpy=False))
print(json.dumps(seen, default=np.ndarray.tolist))
