"""A kernel that is given the wrong arguments is refused before any code runs."""

import numpy as np
import pytest

from oarlock.core.types import BFLOAT16, FLOAT32, INT32
from oarlock.engines.native.base.dtypes import INT8, UINT8
from oarlock.engines.native.base.host import current_target
from oarlock.engines.native.base.views import View
from oarlock.engines.native.codegen import fields, jit
from oarlock.engines.native.codegen.kernel import kernel
from oarlock.engines.native.codegen.records import ArgumentError, Record
from oarlock.engines.native.kernels.elementwise import elementwise
from oarlock.engines.native.kernels.epilogue import Epilogue
from oarlock.engines.native.kernels.expression import copying
from oarlock.engines.native.schedule.launches import Launches
from properties.guards import HAS_GUARDS, guarded_copy


class Sample(Record):
    x = fields.tensor(FLOAT32, INT32, rank=2)
    out = fields.tensor(like="x")
    corner = fields.integers(2)
    flag = fields.fixed(bool)


def view(dtype="float32", shape=(2, 3)):
    return View.of(np.zeros(shape, dtype))


RIGHT = {"x": view(), "out": view(), "corner": (1, 2), "flag": True}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": view("uint32")}, "Sample.x: expected float32 or int32, got uint32"),
        ({"x": view(shape=(6,))}, "Sample.x: expected rank 2, got 1"),
        ({"x": 7}, "Sample.x: expected .*View"),
        ({"out": view("int32")}, "Sample.out: expected float32, got int32"),
        ({"corner": (1, 2, 3)}, "Sample.corner: expected 2 values, got 3"),
        ({"corner": (1, 2.5)}, "Sample.corner: .* got float"),
        ({"flag": 1}, "Sample.flag: .* got int"),
        ({"extra": 1}, "Sample takes"),
    ],
)
def test_a_wrong_value_is_named(change, message):
    Sample.encode(**RIGHT)
    with pytest.raises(ArgumentError, match=message):
        Sample.encode(**RIGHT | change)


def test_a_missing_field_is_named():
    with pytest.raises(ArgumentError, match="flag"):
        Sample.encode(x=view(), out=view(), corner=(1, 2))


def test_a_view_that_cannot_hold_an_epilogues_result_is_refused():
    launches = Launches(current_target(), 1)
    elementwise(launches, Epilogue(copying(FLOAT32), [view("int32"), view()]))
    with pytest.raises(ArgumentError, match="do not suit"):
        jit.compile_all([launches.items[0].call.request()], launches.target.isa, 1)


class Conversion(Record):
    x = fields.tensor(rank=1)
    out = fields.tensor(rank=1)


@kernel(Conversion)
def store_unconverted(code, args):
    args.out.start.store(args.x.start.load())


@kernel(Conversion)
def convert(code, args):
    for lane, mask in code.vectors(args.x.shape[0]):
        value = args.x.at(lane).load(mask)
        args.out.at(lane).store(value.to(args.out.start.element), mask)


def test_a_store_of_another_type_or_sign_is_refused():
    with pytest.raises(TypeError, match="cannot store"):
        store_unconverted(x=view(INT8, 16), out=view(UINT8, 16)).run_now(current_target().isa)


def converted(x, dtype):
    x, out = (
        guarded_copy(array, at_end=True) if HAS_GUARDS else array
        for array in (x, np.zeros(len(x), dtype))
    )
    convert(x=View.over(x), out=View.over(out)).run_now(current_target().isa)
    return out


@pytest.mark.usefixtures("every_vector_shape")
@pytest.mark.parametrize("count", [1, 3, 7, 16, 21])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_narrow_integers_keep_their_sign_up_to_the_end_of_a_page(dtype, count):
    x = np.random.default_rng(count).integers(-(2**15), 2**15, count).astype(dtype)
    assert converted(x, "float32").tolist() == converted(x, "int64").tolist() == x.tolist()


@pytest.mark.usefixtures("every_vector_shape")
def test_bfloat16_rounds_to_even_and_keeps_nan():
    # Two ties, a number just past one, one that overflows, and a NaN that has only its last bit.
    bits = [0x3F808000, 0x3F818000, 0xBF808001, 0x7F7FFFFF, 0x7F800001]
    stored = converted(np.array(bits, "uint32").view("float32"), BFLOAT16)
    assert stored.view("uint16")[:4].tolist() == [0x3F80, 0x3F82, 0xBF81, 0x7F80]
    wide = converted(stored, "float32")
    assert wide[:4].tolist() == [1, 1 + 2**-6, -1 - 2**-7, np.inf]
    assert np.isnan(wide[4])
