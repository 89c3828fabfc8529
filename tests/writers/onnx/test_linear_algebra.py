"""The factorizations that are written as loops."""

import numpy as np
import pytest

from oarlock.core.ops.fourier import Dft
from oarlock.core.ops.linalg import Cholesky, Eigh, Inverse, LogDeterminant, Qr, Svd
from oarlock.errors import OperandError
from writers.onnx.graphs import agree, export, normal, run


def applying(op):
    return lambda g, x: g.emit_all(op, x)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3, 6, 6)])
def test_square_matrices(shape):
    x = normal(*shape, dtype="float64")
    agree(applying(Inverse()), x, tolerance=1e-9)
    agree(applying(LogDeterminant()), x, tolerance=1e-9)
    agree(applying(Cholesky()), np.tril(x @ x.swapaxes(-1, -2)), tolerance=1e-9)


def test_a_singular_matrix_has_no_inverse():
    x = np.float32([[0, 1, 2], [0, 3, 1], [0, 1, 1]])
    agree(applying(LogDeterminant()), x)
    with pytest.raises(OperandError, match="singular matrix"):
        run(export(applying(Inverse()), [x]), [x])


@pytest.mark.parametrize("complete", [False, True])
@pytest.mark.parametrize("shape", [(4, 4), (2, 6, 3), (3, 5)])
def test_qr_and_svd(shape, complete):
    x = normal(*shape)
    agree(applying(Qr(complete)), x)
    x[..., 1] = x[..., 0]
    got, expected = run(export(applying(Svd(complete)), [x]), [x]), np.linalg.svd(x, complete)
    assert [part.shape for part in got] == [part.shape for part in expected]
    (u, s, vh), fewer = got, min(shape[-2:])
    np.testing.assert_allclose(s, expected[1], atol=1e-5)
    np.testing.assert_allclose(u[..., :fewer] * s[..., None, :] @ vh[..., :fewer, :], x, atol=1e-5)
    for gram in (u.swapaxes(-1, -2) @ u, vh @ vh.swapaxes(-1, -2)):
        assert np.abs(gram - np.eye(gram.shape[-1])).max() < 1e-5


@pytest.mark.parametrize("x", [normal(2, 5, 5), normal(40, 40), np.float32([[2, 9], [1, 2]])])
def test_eigh(x):
    values, vectors = run(export(applying(Eigh()), [x]), [x])
    symmetric = np.tril(x) + np.tril(x, -1).swapaxes(-1, -2)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(x), atol=1e-5)
    rebuilt = vectors * values[..., None, :] @ vectors.swapaxes(-1, -2)
    np.testing.assert_allclose(rebuilt, symmetric, atol=1e-5)


@pytest.mark.parametrize("opset", [17, 20])
@pytest.mark.parametrize("op", [Dft(0), Dft(1, inverse=True), Dft(2)])
def test_dft(op, opset):
    agree(applying(op), normal(3, 8, 7, 2), opset=opset)
