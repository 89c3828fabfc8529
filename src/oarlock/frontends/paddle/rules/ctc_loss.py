"""The connectionist temporal classification loss."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.control import Loop
from oarlock.core.ops.indexing import GatherElements
from oarlock.core.ops.reduction import Softmax
from oarlock.core.types import INT64, TensorType
from oarlock.frontends.common.axes import positions
from oarlock.frontends.common.layout import of_rank
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers

_NEVER = -1e30  # the logarithm of no chance; finite, so that differences stay numbers


def _either(g: Builder, a: Value, b: Value) -> Value:
    gap = g.apply("abs", g.sub(a, b))
    return g.add(g.apply("max", a, b), g.apply("softplus", g.apply("neg", gap)))


def _earlier(g: Builder, x: Value, distance: int, fill: float) -> Value:
    return g.narrow(g.pad(x, {1: (distance, 0)}, fill), 1, 0, -distance)


@lowers(
    "warpctc",
    pir="warpctc(logits, label, logits_length, label_length)",
    outputs=["Loss"],
    ignores=["norm_by_times"],
)
def ctc_loss(op: PaddleOp, g: Builder) -> Value:
    """Logits are [time, batch, classes]. The states are the labels, with blanks around each."""
    logs = g.emit(Softmax(2, log=True), of_rank(op.input("logits"), 3))
    frames, lengths = (g.unsqueeze(op.ints(f"{n}_length"), [1]) for n in ("logits", "label"))
    label, blank = g.cast(of_rank(op.input("label"), 2), INT64), op.attr("blank", 0)
    label = g.where(g.apply("less", positions(g, g.dim(label, 1)), lengths), label, blank)
    paired = g.pad(g.unsqueeze(label, [2]), {2: (1, 0)}, blank)
    states = g.pad(g.reshape(paired, [0, -1]), {1: (0, 1)}, blank)
    may_skip = g.apply("not_equal", states, _earlier(g, states, 2, blank))
    at_start = g.apply("equal", positions(g, g.dim(states, 1)), 0)
    start = g.expand(g.where(at_start, g.constant(0, logs.dtype), _NEVER), g.shape(states))

    types = [TensorType(INT64, ()), TensorType(logs.dtype, (None, None))]
    time, reached = (Value(kind) for kind in types)
    zero, duration = g.constant(0, INT64), g.scalar(g.dim(logs, 0))
    with g.region([time, reached]) as body:
        stepped = _either(g, reached, _earlier(g, reached, 1, _NEVER))
        skipped = g.where(may_skip, _earlier(g, reached, 2, _NEVER), _NEVER)
        emitted = g.emit(GatherElements(1), g.gather(logs, time), states)
        advanced = g.add(_either(g, stepped, skipped), emitted)
        following = g.add(time, 1)
        current = g.where(g.apply("less", time, frames), advanced, reached)
        body.outputs = [g.apply("less", following, duration), following, current]
    _, final = g.emit_regions(Loop(), [g.apply("less", zero, duration), zero, start], [body], types)

    ends = _either(g, final, _earlier(g, final, 1, _NEVER))
    total = g.emit(GatherElements(1), ends, g.mul(lengths, 2))
    # Labels that cannot fit in their frames cost nothing, as in Paddle.
    return g.where(g.apply("less", total, _NEVER / 2), 0, g.apply("neg", total))
