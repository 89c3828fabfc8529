"""The real instructions compile for their processors, and are tried before they are trusted."""

import re

import numpy as np
import pytest

from engines.native.agreement import agree, conv, instructions, native, noise
from engines.native.processors import cross_compile
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.integer import IntegerConv, IntegerMatMul
from oarlock.engines.native import engine
from oarlock.engines.native.base.host import current_target
from oarlock.engines.native.base.target import Capability
from oarlock.engines.native.kernels.gemm import amx, dots, self_test, vector
from oarlock.engines.native.kernels.gemm.tile_unit import EmulatedTileUnit
from oarlock.errors import InputError

BYTES = np.random.default_rng(0).integers(-128, 128, (1, 70, 9, 9)).astype(np.int8)


def integer_layer(g, x):
    weight = np.random.default_rng(1).integers(-128, 128, (40, 70, 2, 2)).astype(np.int8)
    return g.emit(
        IntegerConv(Conv((1, 1), ((1, 0), (1, 0)), (1, 1)), (3, 0)), x, g.constant(weight)
    )


def float_layers(g, x):
    y = conv(g, conv(g, x, 70, 40), 40, 40, 3, 2)
    return g.matmul(y, g.transpose(y, [0, 1, 3, 2]))


def mnemonics(assembly):
    return {word for text in assembly.values() for word in re.findall(r"\b[a-z]\w+", text)}


@pytest.mark.parametrize(
    ("cpu", "wanted"),
    [
        ("sapphirerapids", {"ldtilecfg", "tdpbssd", "tdpbusd", "tilerelease"}),
        ("znver4", {"vpdpbusd"}),
        ("skylake-avx512", {"vpmaddwd"}),
        ("alderlake", {"vpdpbusd"}),
        ("znver3", {"vpmaddwd"}),
        ("nehalem", {"pmaddwd"}),
        ("neoverse-v1", {"sdot"}),
        ("cortex-a72", {"smlal"}),
    ],
)
def test_integer_kernels_compile_for(cpu, wanted, monkeypatch):
    def build(g, x, unsigned):
        square = g.emit(IntegerMatMul(), x, x)
        return integer_layer(g, x), integer_layer(g, unsigned), square

    assembly, x = cross_compile(monkeypatch, cpu), [BYTES, BYTES.view(np.uint8)]
    native(build, x).run(x)
    assert mnemonics(assembly) >= wanted
    assert not mnemonics(assembly) & {"vpmaddubsw", "pmaddubsw"}, "they saturate"


@pytest.mark.parametrize("cpu", ["znver3", "skylake-avx512"])
@pytest.mark.parametrize(("second", "takes_bytes"), [(1, True), (2, False)])
def test_bytes_are_multiplied_directly_only_where_no_pair_can_saturate(
    cpu, second, takes_bytes, monkeypatch
):
    weight = np.zeros((64, 24), np.int8)
    weight[62:, 23] = 127, second

    def build(g, x):
        return g.emit(IntegerMatMul(), x, g.constant(weight))

    assembly, x = cross_compile(monkeypatch, cpu), [np.full((9, 64), 255, np.uint8)]
    native(build, x).run(x)
    assert ("vpmaddubsw" in mnemonics(assembly)) == takes_bytes


@pytest.mark.usefixtures("guard_pages")
@pytest.mark.parametrize("pair", [(127, 1), (127, 2), (-128, 0), (-64, -65), (127, -128)], ids=str)
@pytest.mark.parametrize(("channels", "groups"), [(4, 1), (6, 1), (24, 2), (72, 1)])
def test_sums_are_exact_at_the_edge_of_saturation(pair, channels, groups):
    random = np.random.default_rng(0)
    weight = random.integers(-64, 65, (22, channels // groups, 2, 2)).astype(np.int8)
    weight[-1, -2:, 1, 1] = pair
    x = random.choice(np.uint8([0, 3, 255, 255]), (1, channels, 9, 9))
    op = IntegerConv(Conv((1, 1), ((1, 0), (1, 0)), (1, 1), groups), (3, 0))

    def build(g, x):
        product = g.emit(IntegerMatMul((3, 0)), g.transpose(x, [0, 2, 3, 1]), g.constant(matrix))
        return g.emit(op, x, g.constant(weight)), product

    matrix = np.tile(weight[:, :, 1, 1].T, (groups, 1))
    agree(build, [x], tolerance=0)


@pytest.mark.parametrize(
    ("cpu", "wanted"),
    [
        ("sapphirerapids", {"tdpbf16ps", "vcvtneps2bf16"}),
        ("znver4", {"vdpbf16ps", "vcvtneps2bf16"}),
        ("neoverse-v1", {"bfdot", "bfcvtn"}),
    ],
)
def test_bfloat16_kernels_compile_for(cpu, wanted, monkeypatch):
    assembly, x = cross_compile(monkeypatch, cpu), [noise(1, 70, 9, 9)]
    native(float_layers, x, precision="bfloat16").run(x)
    assert mnemonics(assembly) >= wanted
    assert not [word for word in mnemonics(assembly) if "truncsfbf" in word], "a library's rounding"


@pytest.fixture
def claim(monkeypatch):
    """Makes the host claim an instruction that is not known to be emulated."""

    def claim(capability):
        host = current_target()
        # The cpu's name keeps this test's kernels apart from all others in the process.
        isa = host.isa._replace(capabilities=(capability,), emulated=(), cpu="")
        monkeypatch.setattr(engine, "current_target", lambda: host._replace(isa=isa))
        monkeypatch.setattr("oarlock.cache._folder", lambda kind: None)
        monkeypatch.setattr("oarlock.engines.native.codegen.jit.compiled", {})

        monkeypatch.setattr("oarlock.engines.native.codegen.linker.loaded", {})

    self_test.is_usable.cache_clear()
    yield claim
    self_test.is_usable.cache_clear()


def test_an_instruction_that_differs_from_its_emulation_is_not_used(claim, monkeypatch):
    def faulty(code, dot, sums, left, right):
        right_sums = dots.emulated_products(dot, sums, left, right)
        is_real = dot.capability and dot.capability not in code.isa.emulated
        return right_sums.at_most(32767) if is_real else right_sums

    claim(Capability.VNNI)
    monkeypatch.setattr(vector, "add_products", faulty)
    with pytest.warns(UserWarning, match="wrong results with vnni") as caught:
        engines = [agree(integer_layer, [BYTES]) for _ in range(2)]
    assert len(caught) == 1
    assert "vnni" not in instructions(engines[1], [BYTES])


@pytest.mark.parametrize("permitted", [True, False])
def test_tiles_are_used_only_if_the_system_allows(claim, monkeypatch, recwarn, permitted):
    claim(Capability.AMX_INT8)
    monkeypatch.setattr(amx, "TileUnit", EmulatedTileUnit)
    monkeypatch.setattr(self_test, "request_tiles", lambda: permitted)
    assert ("amx-int8" in instructions(agree(integer_layer, [BYTES]), [BYTES])) == permitted
    assert ["refused" in str(each.message) for each in recwarn] == ([] if permitted else [True])


def test_an_unknown_emulation_is_refused(monkeypatch):
    monkeypatch.setenv("OARLOCK_TWINS", "gpu")
    with pytest.raises(InputError, match="OARLOCK_TWINS is one of amx"):
        current_target()
