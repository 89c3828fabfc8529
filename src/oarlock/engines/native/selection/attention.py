"""Attention among all of an image's patches, and over a KV cache."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.op import Op
from oarlock.core.ops.attention import FullAttention
from oarlock.core.ops.kv_cache import CachedAttention
from oarlock.core.types import FLOAT32, TensorType
from oarlock.engines.native.base.sizes import pin
from oarlock.engines.native.base.views import View
from oarlock.engines.native.kernels.cached_attention import LARGEST_HEAD, cached_attention
from oarlock.engines.native.kernels.elementwise import adjacent, repacked
from oarlock.engines.native.kernels.full_attention import full_attention
from oarlock.engines.native.kernels.gemm.choice import GemmShape, for_floats
from oarlock.engines.native.kernels.gemm.vector import VectorMicrokernel
from oarlock.engines.native.kernels.padding import padded
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.launcher import Launcher, LaunchOutput, Setup, serves


def _with_fixed_heads(operands: Sequence[TensorType]) -> Sequence[TensorType]:
    return [
        TensorType(x.dtype, (x.shape[0], *(pin(n or 0, "the heads") for n in x.shape[1:])))
        for x in operands
    ]


@serves(FullAttention)
class FullAttentionLauncher(Launcher):
    takes_bfloat16 = True

    @classmethod
    def accepts(cls, op: Op, operands: Sequence[TensorType]) -> bool:
        return 0 < (operands[0].shape[2] or 0) <= LARGEST_HEAD

    def __init__(self, op: Op, operands: Sequence[TensorType], setup: Setup) -> None:
        super().__init__(op, operands, setup)
        size = operands[0].shape[2] or 0
        may_round = setup.precision != "float32" and size % 2 == 0  # bfloat16 terms come in pairs
        sizes = GemmShape(None, 1, size, is_weight=False)
        microkernel = for_floats(setup.target, sizes, may_round, may_use_amx=False)
        assert isinstance(microkernel, VectorMicrokernel)
        self._microkernel = microkernel

    def pinned(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        return _with_fixed_heads(operands)

    def launch(self, launches: Launches, result: LaunchOutput, *operands: View) -> View:
        dtype, terms = self._microkernel.dot.left, self._microkernel.k_step
        queries, keys, values = map(View.transposed, operands, [(1, 2, 0), (1, 0, 2), (1, 2, 0)])
        queries, keys = (
            repacked(launches, queries, dtype=FLOAT32),
            repacked(launches, keys, dtype=dtype),
        )
        values = repacked(launches, values)
        if (terms, values.dtype) != (1, dtype):
            values = padded(launches, values, [(0, 0), (0, 0), (0, terms - 1)], dtype)
        out = launches.allocate(queries.shape, FLOAT32)
        full_attention(launches, self._microkernel, (queries, keys, values), out)
        return out.transposed((2, 0, 1))


@serves(CachedAttention)
class CachedAttentionLauncher(Launcher):
    @classmethod
    def accepts(cls, op: Op, operands: Sequence[TensorType]) -> bool:
        return (operands[0].shape[2] or 0) <= LARGEST_HEAD

    def pinned(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        return _with_fixed_heads(operands)

    def launch(
        self, launches: Launches, result: LaunchOutput, queries: View, cache: View, *links: View
    ) -> View:
        out, (previous, lasts) = result.allocate(), links
        queries, cache = adjacent(launches, queries), adjacent(launches, cache)
        cached_attention(launches, queries, cache, previous, lasts, out)
        return out
