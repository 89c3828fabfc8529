"""The target machine: its instruction set, its caches, and the tuning thresholds for them."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


class Capability(Enum):
    """Instructions that some kernel is written for. The value is the name that profiles show."""

    MASKS = "masks"  # a masked load or store costs no more than a full one
    ROUND_BFLOAT16 = "round-bf16"  # one instruction rounds float32 to bfloat16
    PAIRS = "pmaddwd"
    VNNI = "vnni"
    AVX512_BFLOAT16 = "avx512-bf16"
    AMX_INT8 = "amx-int8"
    AMX_BFLOAT16 = "amx-bf16"
    ARM_DOT = "arm-dot"
    ARM_BFLOAT16 = "arm-bf16"


class VectorShape(NamedTuple):
    """A SIMD width and register count. Any is correct anywhere: LLVM splits or widens vectors."""

    name: str
    lanes: int  # 32-bit elements in a register
    registers: int


VECTOR_SHAPES = {
    "avx512": VectorShape("avx512", 16, 32),
    "avx2": VectorShape("avx2", 8, 16),
    "sse": VectorShape("sse", 4, 16),
    "neon": VectorShape("neon", 4, 32),
}


class InstructionSet(NamedTuple):
    """All that generated code may depend on. Its repr is part of the kernel cache's key."""

    triple: str
    cpu: str
    features: str  # in LLVM's terms
    vectors: VectorShape
    is_own_shape: bool  # whether `vectors` is the processor's
    capabilities: tuple[Capability, ...]
    # The capabilities that are emulated in portable vector code.
    emulated: tuple[Capability, ...] = ()

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")

    def has(self, capability: Capability) -> bool:
        return capability in self.capabilities

    def emulating(self, capability: Capability) -> InstructionSet:
        return self._replace(emulated=(*self.emulated, capability))

    def __hash__(self) -> int:
        return hash(self.vectors)  # Every launch looks a kernel up by it.


class Caches(NamedTuple):
    """The bytes of L1 and L2 data cache that one core has to itself."""

    first: int
    second: int


class Budgets(NamedTuple):
    """The tuning thresholds that choose between code paths. None affects correctness."""

    strip_bytes: int  # the working set of a chain's strip of pixels
    large_bytes: int  # a tensor that would not stay in cache, and is worth making in bands
    band_bytes: int  # the limit on the image lines that a band keeps between its chains
    band_strip_bytes: int  # and the size that they aim for
    cached_weight_bytes: int  # weights up to this size stay in cache from one strip to the next
    deep_bytes: int  # a GEMM blocks K if a task's rows and two panels take more than this
    depth_block_bytes: int  # and they take this much for each block of K
    prefetched_weight_bytes: int = 32 << 10  # larger ones are fetched a panel ahead
    longest_chain: int = 8
    min_task_cycles: int = 6000  # below this, sharing the work costs more than it saves
    max_task_cycles: int = 50_000_000  # a run can only be stopped between tasks
    watched_cycles: int = 10_000_000  # a shorter plan needs no watchdog
    tasks_per_thread: int = 4  # leaves tasks to steal from a slow thread
    band_tasks_per_thread: int = 4  # the least, since each starts by redoing its neighbor's lines
    elementwise_block: int = 2048  # a long run of elements is cut into these, for threads to share
    planar_channels: int = 4  # a first layer with this few reads its input as NCHW
    winograd_channels: int = 16  # with fewer, the transforms cost more than they save
    # Large tiles multiply less but quadruple the weights, and wide layers work on small images.
    winograd_large_tile_weights: int = 256 * 256
    near_dilation: int = 8  # beyond this, much of what a window reads in a usual image is padding

    @staticmethod
    def for_caches(caches: Caches) -> Budgets:
        # Outside this range, a size is more likely shared or misreported than one core's own.
        second = min(max(caches.second, 256 << 10), 2 << 20)
        return Budgets(
            strip_bytes=second * 3 // 8,
            large_bytes=second * 2,
            band_bytes=min(second * 4, 2 << 20),
            band_strip_bytes=second * 5 // 8,
            cached_weight_bytes=min(second // 2, 256 << 10),
            deep_bytes=max(second * 3 // 4, 960 << 10),
            depth_block_bytes=second * 9 // 16,
        )


class Target(NamedTuple):
    isa: InstructionSet
    caches: Caches
    budgets: Budgets
    is_here: bool = True  # whether its code can be tried on this processor

    @property
    def lanes(self) -> int:
        return self.isa.vectors.lanes

    @property
    def registers(self) -> int:
        return self.isa.vectors.registers
