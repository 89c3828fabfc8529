"""Makes this model, which has two inputs and two outputs, with Paddle 2.6.2."""

from pathlib import Path

import paddle
from paddle import nn
from paddle.static import InputSpec


class Pair(nn.Layer):
    def __init__(self):
        super().__init__()
        bias = nn.initializer.Normal()
        self.first, self.second = nn.Linear(4, 3, bias_attr=bias), nn.Linear(3, 2)
        self.embedding = nn.Embedding(5, 3)

    def forward(self, x, ids):
        logits = self.second(nn.functional.relu(self.first(x) + self.embedding(ids)))
        return logits, logits.argmax(-1)


paddle.seed(3)
prefix = Path(__file__).parent / "model"
inputs = [InputSpec([None, 4], "float32", "x"), InputSpec([None], "int64", "ids")]
paddle.jit.save(Pair(), str(prefix), inputs)

# The file would hold the paths of this machine's sources.
paddle.enable_static()
path = prefix.with_suffix(".pdmodel")
program = paddle.static.deserialize_program(path.read_bytes())
for op in program.global_block().ops:
    op.desc.remove_attr("op_callstack")
path.write_bytes(program.desc.serialize_to_string())
