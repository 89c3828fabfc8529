"""The recordings as test data: list them, load their models, judge outputs."""

import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np

import oarlock
from recording import archive

TOLERANCE = 1e-5
HALF_PRECISION_TOLERANCE = 2e-3


@cache
def recordings():
    """Every recording, by a name such as "maths-2.6-clip". Custom ops are tested apart."""
    return {
        f"{path.stem}-{name}": recording
        for path in sorted(archive.FOLDER.glob("*.xz"))
        if not path.stem.startswith("custom-")
        for name, recording in archive.read(path).items()
    }


@contextmanager
def model_folder(recording):
    with tempfile.TemporaryDirectory() as folder:
        suffix = "json" if recording.program.startswith(b"{") else "pdmodel"
        Path(folder, f"model.{suffix}").write_bytes(recording.program)
        if recording.weights:
            Path(folder, "model.pdiparams").write_bytes(recording.weights)
        yield Path(folder)


def feed(sample):
    return {
        name: oarlock.LoDTensor(tensor.array, tensor.lod) if tensor.lod else tensor.array
        for name, tensor in sample.inputs.items()
    }


def replay(recording, make_runner, *, check_lod=True):
    """Check every sample. `make_runner(model)` gives a function from a feed to the outputs."""
    with model_folder(recording) as folder:
        run = make_runner(oarlock.load(folder))
        for index, sample in enumerate(recording.samples):
            outputs = run(feed(sample))
            assert len(outputs) == len(sample.outputs), "the number of outputs differs"
            faults = [
                f"sample {index}, output {position}: {fault}"
                for position, (got, expected) in enumerate(zip(outputs, sample.outputs))
                if (fault := find_fault(got, expected, recording.options, check_lod))
            ]
            assert not faults, "\n".join(faults)


def find_fault(result, recorded, options, check_lod=True):
    """Say how a result differs from the recorded tensor, or return None."""
    got, expected = np.asarray(result), recorded.array
    if got.dtype != expected.dtype:
        return f"dtype {got.dtype}, expected {expected.dtype}"
    if got.size == expected.size == 0:  # Paddle's shapes for empty results are erratic.
        return None
    if got.shape != expected.shape:
        return f"shape {got.shape}, expected {expected.shape}"
    lod = [list(map(int, level)) for level in getattr(result, "lod", [])]
    if check_lod and lod != recorded.lod:
        return f"LoD {lod}, expected {recorded.lod}"
    if options.get("random"):
        return _distribution_fault(got, expected)
    if expected.dtype.kind in "fc":
        usual = HALF_PRECISION_TOLERANCE if expected.dtype == np.float16 else TOLERANCE
        finite = np.isfinite(expected)
        limit = options.get("tolerance", usual) * float(np.abs(expected[finite]).max(initial=1e-3))
        wrong = ~np.isclose(got, expected, rtol=0, atol=limit, equal_nan=True)
    else:
        wrong = got != expected
    if wrong.any():
        return f"{wrong.sum()} of {wrong.size} differ: {got[wrong][:4]} for {expected[wrong][:4]}"
    return None


def _distribution_fault(got, expected):
    """A two-sample Kolmogorov-Smirnov test, which equal distributions fail once in 10⁹ runs."""
    if expected.size < 1000:
        return f"{expected.size} values are too few to judge a distribution"
    a, b = np.sort(got, axis=None), np.sort(expected, axis=None)
    points = np.concatenate([a, b])
    gap = np.abs(np.searchsorted(a, points, "right") - np.searchsorted(b, points, "right")).max()
    if gap / a.size > np.sqrt(np.log(2e9) / a.size):
        return f"the distributions differ by {gap / a.size:.2f}"
    return None
