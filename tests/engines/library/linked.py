"""Builds a small graph as a C library, and calls that through ctypes as a C program would."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

from oarlock.core.interpreter import Interpreter
from oarlock.engines.native.library.build import build_library
from oarlock.engines.native.library.platforms import Platform, variants_for
from oarlock.engines.native.library.shapes import InputRanges
from writers.onnx.graphs import graph_of

HERE = Platform.here()
needs_compiler = pytest.mark.skipif(
    not shutil.which("cc") or HERE.system not in ("linux", "macos"), reason="needs cc and dlopen"
)


class Tensor(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("rank", ctypes.c_int64), ("dims", ctypes.c_int64 * 8))


def tensors(arrays):
    return (Tensor * len(arrays))(*((x.ctypes.data, x.ndim, x.shape) for x in arrays))


def write_object(path, build, arrays, ranges, where=HERE, precision="float32", name="net"):
    """`ranges` has each input's sizes, as numbers or ranges. Returns the graph and the variants."""
    graph, variants = graph_of(build, arrays), variants_for(where, precision, False)
    inputs = [
        InputRanges(f"x{n}", x.dtype, [range(s, s + 1) if type(s) is int else s for s in sizes])
        for n, (x, sizes) in enumerate(zip(arrays, ranges))
    ]
    build_library(path, name, graph, inputs, precision, where, variants)
    return graph, variants


class Library:
    def __init__(self, folder, build, arrays, ranges, precision="float32"):
        objects, self.path = folder / "net.o", folder / "net.so"
        self.graph, self.variants = write_object(objects, build, arrays, ranges, HERE, precision)
        subprocess.run(["cc", "-shared", objects, "-pthread", "-o", self.path], check=True)
        self.c = c = ctypes.CDLL(str(self.path))
        c.net_open.restype = c.net_open_variant.restype = ctypes.c_void_p
        c.net_error.restype = ctypes.c_char_p
        c.net_error.argtypes = c.net_close.argtypes = (ctypes.c_void_p,)
        c.net_run.argtypes = (ctypes.c_void_p,) * 3
        if not (probe := c.net_open(1)):
            pytest.skip(c.net_error(None).decode())
        c.net_close(probe)

    def call(self, model, inputs):
        """The status, the message, and the outputs as C holds them."""
        outputs = (Tensor * len(self.graph.outputs))()
        status = self.c.net_run(model, inputs, outputs)
        return status, self.c.net_error(model).decode(), outputs

    def run(self, model, arrays):
        status, message, outputs = self.call(model, tensors(arrays))
        assert (status, message) == (0, "")
        results = []
        for tensor, value in zip(outputs, self.graph.outputs):
            shape = tensor.dims[: tensor.rank]
            data = ctypes.string_at(tensor.data, int(np.prod(shape)) * value.dtype.itemsize)
            results.append(np.frombuffer(data, value.dtype).reshape(shape))
        return results

    def agrees(self, *samples, threads=2, tolerance=2e-5):
        """On every variant that runs here, with the reference engine."""
        opened = [self.c.net_open_variant(threads, n) for n in range(len(self.variants))]
        for model in filter(None, opened):
            for arrays in samples:
                wanted = Interpreter(self.graph).run(arrays)
                for got, expected in zip(self.run(model, arrays), wanted, strict=True):
                    assert got.shape == expected.shape
                    largest = np.abs(expected).max(initial=1)
                    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * largest)
            self.c.net_close(model)
        assert any(opened)
