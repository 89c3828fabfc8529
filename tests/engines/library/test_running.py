"""A library gives the reference engine's results at every size, and an error code for bad input."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from engines.library.linked import Library, needs_compiler, tensors, write_object
from engines.native.agreement import conv, noise
from engines.native.test_plans import pyramid
from engines.native.test_small_kernels import candidates
from engines.native.test_traced_data import FROM_SIZES
from oarlock.core.ops.control import If, Loop
from oarlock.core.ops.indexing import Gather
from oarlock.core.ops.nms import Nms
from oarlock.core.ops.resize import Resize
from oarlock.errors import InputError, UnsupportedError

pytestmark = needs_compiler
BAD_POINTER, BAD_SHAPE, BAD_DATA, NO_MEMORY, BUSY = range(1, 6)
IMAGE = noise(1, 3, 40, 44)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    ranges = [(range(1, 4), 3, range(4, 201), range(4, 121))]
    return Library(tmp_path_factory.mktemp("pyramid"), pyramid, [IMAGE], ranges)


@pytest.fixture
def model(library):
    opened = library.c.net_open(2)
    yield opened
    library.c.net_close(opened)


@pytest.mark.parametrize("threads", [0, 1, 3])
def test_sizes_across_the_ranges(library, threads):
    shapes = [(1, 3, 4, 4), (3, 3, 200, 120), (2, 3, 7, 120), (1, 3, 199, 4), (1, 3, 40, 44)]
    library.agrees(*([noise(*shape)] for shape in shapes * 2), threads=threads)


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        ({"dims": (1, 3, 201, 44)}, BAD_SHAPE, "input 'x0' takes 4..200 on axis 2, but got 201"),
        ({"dims": (1, 4, 40, 44)}, BAD_SHAPE, "input 'x0' takes 3 on axis 1, but got 4"),
        ({"dims": (-(2**63), 3, 4, 4)}, BAD_SHAPE, "on axis 0, but got -9223372036854775808"),
        ({"dims": (1, 3, 42, 44)}, BAD_SHAPE, "on axis 2, input 'x0' takes multiples of 4, and"),
        ({"rank": 3}, BAD_SHAPE, "input 'x0' takes rank 4, but got rank 3"),
        ({"rank": 2**40}, BAD_SHAPE, "but got rank 1099511627776"),
        ({"data": None}, BAD_POINTER, "input 'x0' has a null pointer"),
    ],
)
def test_bad_input_is_refused_and_the_next_run_is_right(library, model, change, status, message):
    before, inputs = library.run(model, [IMAGE]), tensors([IMAGE])
    for field, value in change.items():
        setattr(inputs[0], field, value)
    got, said, _ = library.call(model, inputs)
    assert got == status and message in said
    np.testing.assert_array_equal(library.run(model, [IMAGE]), before)


def test_null_pointers(library, model):
    c = library.c
    assert c.net_run(None, tensors([IMAGE]), tensors([IMAGE])) == BAD_POINTER
    assert c.net_run(model, None, tensors([IMAGE])) == BAD_POINTER
    assert c.net_run(model, tensors([IMAGE]), None) == BAD_POINTER
    assert b"null pointer" in c.net_error(model)
    assert c.net_open(-1) is None and c.net_open_variant(1, 9) is None
    assert b"there is no model" in c.net_error(None)
    c.net_close(None)


def test_an_output_cannot_be_the_next_input(library, model):
    inputs = tensors([IMAGE])
    inputs[0].data = library.call(model, inputs)[2][0].data
    status, message, _ = library.call(model, inputs)
    assert status == BAD_POINTER and "lies in an output" in message


def test_several_handles_run_at_once(library):
    def check(seed):
        library.agrees(*([noise(1, 3, 8 + 4 * n, 44, seed=seed)] for n in range(8)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(8)))


def test_one_handle_refuses_a_second_run_at_the_same_time(library, model):
    image = noise(3, 3, 200, 120)
    with ThreadPoolExecutor(2) as pool:
        statuses = set(pool.map(lambda _: library.call(model, tensors([image]))[0], range(2000)))
    assert statuses == {0, BUSY}


@pytest.mark.skipif(sys.platform != "linux", reason="limits its address space")
def test_a_failed_allocation_is_an_error(tmp_path):
    def build(g, x):
        return g.add(g.unsqueeze(x, [1]), x)

    library = Library(tmp_path, build, [noise(4)], [(range(1, 30_001),)])
    script = f"""
import ctypes, resource
c = ctypes.CDLL({str(library.path)!r})
c.net_open.restype, c.net_error.restype = ctypes.c_void_p, ctypes.c_char_p
model, data = ctypes.c_void_p(c.net_open(1)), (ctypes.c_float * 30_000)()
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
for size in (30_000, 100):
    tensor = ctypes.c_int64 * 10
    print(c.net_run(model, tensor(ctypes.addressof(data), 1, size), tensor()), c.net_error(model))
c.net_close(model)
"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True, env=os.environ)
    assert said.splitlines() == [f"{NO_MEMORY} b'cannot allocate 3600000000 bytes'", "0 b''"]


@pytest.mark.parametrize("name", FROM_SIZES)
def test_data_that_follows_from_sizes(name, tmp_path):
    library = Library(tmp_path, FROM_SIZES[name], [noise(9, 8)], [(range(4, 33), 8)])
    library.agrees(*([noise(rows, 8)] for rows in range(4, 33)))


def test_a_bad_index_is_an_error_that_names_its_op(tmp_path):
    def build(g, ids):
        g.origin = "lookup {0} \n"
        return g.emit(Gather(0), g.constant(noise(32, 8)), ids)

    library = Library(tmp_path, build, [np.array([1])], [(range(9),)])
    library.agrees([np.array([31, 0, -1])], [np.zeros(0, int)])
    model = library.c.net_open(1)
    status, message, _ = library.call(model, tensors([ids := np.array([3, -33])]))
    assert (status, message) == (BAD_DATA, f"lookup {{0}}  : index {ids[1]} is out of range for 32")
    library.c.net_close(model)


def test_any_number_of_boxes_may_survive(tmp_path):
    def build(g, boxes, scores):
        rows, picks, counts = g.emit_all(Nms(0.5, score_threshold=1, survivors=12), boxes, scores)
        return g.mul(rows, 2), picks, counts, g.shape(rows)

    ranges = [(range(1, 3), 1, 30, 4), (range(1, 3), 3, 30)]
    library = Library(tmp_path, build, candidates(2, 3, 30), ranges)
    sizes = [(images, shift) for images in (1, 2) for shift in np.arange(-3, 2, 0.25, "f")]
    library.agrees(*([(x := candidates(n, 3, 30))[0], x[1] + shift] for n, shift in sizes))


def test_branches_and_outputs_that_are_only_passed_on(tmp_path):
    def build(g, x, condition):
        with g.region() as then:
            then.outputs = [g.concat([x, x], 0), g.constant(noise(2))]
        with g.region() as otherwise:
            otherwise.outputs = [x, g.add(x, 1)]
        joined, other = g.emit_regions(If(), [condition], [then, otherwise], [x.type] * 2)
        return g.apply("relu", joined), other, x, g.constant(noise(3))

    library = Library(tmp_path, build, [noise(3), np.array([True])], [(range(1, 50),), (1,)])
    library.agrees(*([noise(n), np.array([n % 2 == 0])] for n in range(1, 50)))


@pytest.mark.parametrize(("precision", "tolerance"), [("bfloat16", 0.02), ("int8", 0.05)])
def test_low_precisions(precision, tolerance, tmp_path):
    def build(g, x):
        return conv(g, g.apply("relu", conv(g, x, 64, 128)), 128, 64)

    library = Library(tmp_path, build, [noise(1, 64, 9, 9)], [(1, 64, 9, range(1, 99))], precision)
    library.agrees(*([noise(1, 64, 9, n)] for n in (1, 17, 98)), tolerance=tolerance)


def looping(g, x):
    with g.region([carried := type(x)(x.type)]) as body:
        body.outputs = [g.reduce("all", g.apply("less", carried, 9), [0]), g.add(carried, 1)]
    g.origin = "while (x)"
    return g.emit_regions(Loop(), [g.constant(True), x], [body], [x.type])


def by_a_fraction(g, x):
    return g.emit(
        Resize("nearest", "asymmetric"), g.unsqueeze(x, [0, 1]), g.constant([1.5], "float64")
    )


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (looping, UnsupportedError, r"cannot have loops yet, such as while \(x\)"),
        (
            lambda g, x: g.apply("atanh", x),
            UnsupportedError,
            "have none: atanh, as atanh on float32",
        ),
        (
            lambda g, x: g.reshape(x, [1000]),
            InputError,
            "takes none of those sizes.*cannot reshape",
        ),
        (by_a_fraction, UnsupportedError, "too many plans.*a fractional scale in float64"),
    ],
)
def test_what_cannot_be_compiled_is_refused_by_name(build, error, message, tmp_path):
    with pytest.raises(error, match=message):
        write_object(tmp_path / "net.o", build, [noise(5)], [(range(1, 200),)])
