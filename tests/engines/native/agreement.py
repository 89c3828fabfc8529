"""Runs a small core graph on the native engine beside its NumPy meaning."""

import numpy as np

from oarlock.core.interpreter import Interpreter
from oarlock.core.ops.conv import Conv
from oarlock.engines import Options, create_engine
from writers.onnx.graphs import graph_of


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def conv(g, x, channels, filters, size=1, stride=1, groups=1):
    weight = noise(filters, channels // groups, size, size) / (size * (channels / groups) ** 0.5)
    op = Conv((stride, stride), ((size // 2, size // 2),) * 2, (1, 1), groups)
    return g.emit(op, x, g.constant(weight, "float32"), g.constant(noise(filters)))


def native(build, arrays, threads=1, precision="float32"):
    return create_engine("native", graph_of(build, arrays), Options(threads, None, precision))


def agree(build, *samples, threads=1, tolerance=2e-5, precision="float32"):
    """Each sample is a list of inputs. Returns the engine."""
    engine = native(build, samples[0], threads, precision)
    reference = Interpreter(graph_of(build, samples[0]))
    for arrays in samples:
        for got, wanted in zip(engine.run(arrays), reference.run(arrays), strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            if wanted.dtype.kind != "f":
                np.testing.assert_array_equal(got, wanted)
                continue
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * largest)
    return engine


def instructions(engine, arrays):
    return {name for step in engine.profile(arrays) for name in step.instructions.split(", ")}


def kernels(engine, arrays):
    return [step.kernel for step in engine.profile(arrays)]
