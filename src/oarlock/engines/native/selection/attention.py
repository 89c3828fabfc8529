"""Attention over a KV cache."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.core.op import Op
from oarlock.core.ops.kv_cache import CachedAttention
from oarlock.core.types import TensorType
from oarlock.engines.native.base.sizes import pin
from oarlock.engines.native.base.views import View
from oarlock.engines.native.kernels.cached_attention import LARGEST_HEAD, cached_attention
from oarlock.engines.native.kernels.elementwise import adjacent
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.launcher import Launcher, LaunchOutput, serves


@serves(CachedAttention)
class CachedAttentionLauncher(Launcher):
    @classmethod
    def accepts(cls, op: Op, operands: Sequence[TensorType]) -> bool:
        return (operands[0].shape[2] or 0) <= LARGEST_HEAD

    def pinned(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        return [
            TensorType(x.dtype, (x.shape[0], *(pin(n or 0, "the heads") for n in x.shape[1:])))
            for x in operands
        ]

    def launch(
        self, launches: Launches, result: LaunchOutput, queries: View, cache: View, *links: View
    ) -> View:
        out, (previous, lasts) = result.allocate(), links
        queries, cache = adjacent(launches, queries), adjacent(launches, cache)
        cached_attention(launches, queries, cache, previous, lasts, out)
        return out
