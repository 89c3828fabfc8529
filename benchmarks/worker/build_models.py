"""Build a synthetic model with Paddle 1.8.5: python build_models.py FOLDER KIND [OP_COUNT]."""

from __future__ import annotations

import os
import sys
from typing import Any

import numpy as np
from paddle import fluid
from paddle.fluid import layers

BRANCH_INPUTS = {"conv": [32, 48, 28, 28], "fc": [512, 768]}
OPS_IN_A_LINK = 4


def heavy_branch(x: Any, seed: int) -> Any:
    for layer in range(4):
        weights = fluid.initializer.Xavier(seed=10 * seed + layer)
        if len(x.shape) == 4:
            x = layers.conv2d(x, x.shape[1], 3, padding=1, act="relu", param_attr=weights)
        else:
            x = layers.fc(x, x.shape[1], act="relu", param_attr=weights)
    return x


def if_else(x: Any, condition: Any) -> Any:
    choice = layers.IfElse(condition)
    for seed, block in enumerate((choice.true_block, choice.false_block), start=1):
        with block():
            rows = choice.input(x)
            rows.desc.set_shape(list(x.shape))  # IfElse forgets the shape that a layer needs.
            choice.output(heavy_branch(rows, seed))
    return choice()[0]


def chain(x: Any, op_count: int) -> Any:
    weight = layers.create_parameter([16, 16], "float32")
    bias = layers.create_parameter([16], "float32")
    value = x
    for _ in range(op_count // OPS_IN_A_LINK):
        value = layers.tanh(layers.mul(value, weight) + bias) * x
    return value


def main(folder: str, kind: str, op_count: str = "0") -> None:
    fluid.default_startup_program().random_seed = 1
    rng = np.random.RandomState(0)
    structure, _, branch = kind.partition("-")
    shape = BRANCH_INPUTS.get(branch, [4, 16])
    feed = {"x": rng.uniform(-1, 1, shape).astype("float32")}
    x = fluid.data("x", [-1, *shape[1:]], "float32")
    if structure == "chain":
        output = chain(x, int(op_count))
    elif structure == "ifelse":
        feed["score"] = rng.permutation(np.linspace(-1, 1, shape[0], dtype="float32"))[:, None]
        score = fluid.data("score", [-1, 1], "float32")
        output = if_else(x, layers.less_than(score, layers.fill_constant([1], "float32", 0)))
    else:
        output = heavy_branch(x, seed=1)
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    fluid.io.save_inference_model(folder, list(feed), [output], executor, params_filename="params")
    np.savez(os.path.join(folder, "input.npz"), **feed)


if __name__ == "__main__":
    main(*sys.argv[1:])
