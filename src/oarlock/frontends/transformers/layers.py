"""The layers that model families are written in. Activations are [token, ...], in float32."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from oarlock.core.builder import Builder
from oarlock.core.graph import Value, constant
from oarlock.core.ops.bfloat16 import Widen, widened
from oarlock.core.ops.control import Loop
from oarlock.core.ops.linear import Linear
from oarlock.core.types import BFLOAT16, FLOAT32, Array, TensorType, show
from oarlock.errors import ModelError, UnsupportedError
from oarlock.frontends.common import norms
from oarlock.frontends.common.axes import flipped
from oarlock.frontends.common.bfloat16 import core_dtype

ACTIVATIONS = {name: name for name in ("silu", "gelu", "relu")} | {"swish": "silu"}
ACTIVATIONS |= dict.fromkeys(("gelu_pytorch_tanh", "gelu_new"), "gelu_tanh")


class Rotation(NamedTuple):
    """RoPE's factors, shaped to broadcast against [token, head, half, pair]."""

    cos: Value
    sin: Value


def frequencies(base: float, size: int) -> Array:
    """For the pairs of a head of this size, rounded as PyTorch rounds them."""
    exponents = np.arange(0, size, 2, dtype=FLOAT32) / np.float32(size)
    return np.asarray(1 / (base ** exponents.astype(float)).astype(FLOAT32))


class LayerBuilder(Builder):
    """It takes each layer's weights from a checkpoint, by the layer's name there."""

    def __init__(self, weights: Mapping[str, Array]) -> None:
        super().__init__()
        self._stored = weights
        self._taken: dict[str, Value] = {}

    def has(self, name: str) -> bool:
        return name in self._stored

    def weight(self, name: str, *shape: int) -> Value:
        """As it is stored, with the axes after the first merged. No byte of it is read."""
        if name not in self._taken:
            if (array := self._stored.get(name)) is None:
                raise ModelError(f"the weight {name} is missing")
            if array.shape != shape or core_dtype(array.dtype).kind != "f":
                raise ModelError(
                    f"the weight {name} is {array.dtype}{show(array.shape)}, but config.json "
                    f"calls for floats of shape {show(shape)}"
                )
            array = array if core_dtype(array.dtype) == array.dtype else array.view(BFLOAT16)
            self._taken[name] = constant(array.reshape(len(array), -1), name)
        return self._taken[name]

    def floats(self, name: str, *shape: int) -> Value:
        """A small weight in float32."""
        stored = self.weight(name, *shape).constant
        assert stored is not None
        return constant(widened(stored).reshape(shape), name)

    def refuse_unused(self, is_spare: Callable[[str], object]) -> None:
        if unused := [n for n in self._stored if n not in self._taken and not is_spare(n)]:
            more = f" or {len(unused) - 1} more" * (len(unused) > 1)
            raise UnsupportedError(f"the model's definition has no weight {min(unused)}{more}")

    def begin(self, kind: str, name: str) -> None:
        """Profiles and messages attribute the nodes from here on to this layer."""
        self.origin = f"{kind} ({name})"

    def named(self, name: str, x: Value) -> Value:
        """Users can list it, compare it, and ask for it as an output."""
        x.name = name
        return x

    def embedding(self, name: str, ids: Value, count: int, width: int) -> Value:
        self.begin("Embedding", name)
        rows = self.gather(self.weight(f"{name}.weight", count, width), ids, wraps=False)
        return rows if rows.dtype == FLOAT32 else self.emit(Widen(), rows)

    def linear(self, name: str, x: Value, columns: int, has_bias: bool = True) -> Value:
        self.begin("Linear", name)
        y = self.emit(Linear(), x, self.weight(f"{name}.weight", columns, x.shape[1] or 0))
        return self.add(y, self.floats(f"{name}.bias", columns)) if has_bias else y

    def activated(self, function: str, x: Value) -> Value:
        if function == "silu":
            return self.mul(x, self.apply("sigmoid", x))
        return self.apply(function, x)

    def rms_norm(self, name: str, x: Value, epsilon: float) -> Value:
        self.begin("RMSNorm", name)
        return norms.rms_norm(self, x, 1, self.floats(f"{name}.weight", x.shape[1] or 0), epsilon)

    def layer_norm(self, name: str, x: Value, epsilon: float) -> Value:
        self.begin("LayerNorm", name)
        scale, bias = (self.floats(f"{name}.{n}", x.shape[1] or 0) for n in ("weight", "bias"))
        return self.add(self.mul(norms.layer_norm(self, x, 1, epsilon), scale), bias)

    def rotation(self, angles: Value) -> Rotation:
        """`angles` is [token, pair]."""
        self.begin("RoPE", "angles")
        cos, sin = (self.unsqueeze(self.apply(each, angles), [1, 2]) for each in ("cos", "sin"))
        return Rotation(cos, self.mul(sin, self.constant([[-1], [1]], FLOAT32)))

    def heads(self, x: Value, size: int, rotation: Rotation | None = None) -> Value:
        """[token, head, size]. RoPE pairs each number in a head's first half with its second's."""
        count = (x.shape[1] or 0) // size
        if rotation:
            x = self.reshape(x, [0, count, 2, size // 2])
            x = self.add(self.mul(x, rotation.cos), self.mul(flipped(self, x, [2]), rotation.sin))
        return self.reshape(x, [0, count, size])

    def loop(
        self, goes_on: Value, carried: Sequence[Value], iterate: Callable[..., Sequence[Value]]
    ) -> list[Value]:
        """`iterate` gives the next condition and carried values. Their first sizes may change."""
        types = [TensorType(x.dtype, (None, *x.shape[1:])[: x.rank]) for x in carried]
        origin = self.origin
        with self.region([Value(each) for each in types]) as body:
            body.outputs = list(iterate(*body.inputs))
        self.origin = origin
        return self.emit_regions(Loop(), [goes_on, *carried], [body], types)
