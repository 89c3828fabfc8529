"""Matrix products, factorisations and Fourier transforms."""

from functools import partial

import paddle

from recording.inputs import ROWS, c64, f32, f64, given, i64, weight
from recording.table import case, op, raw

FLUID = "1.8 2.6"
A, B, V = f32((2, 3), 3, 4), f32((2, 3), 4, 2), f32(4)
SQUARE, TALL = f64((2, 1), 3, 3), f64(5, 3)


def definite(x):
    return paddle.matmul(x, x, transpose_y=True) + paddle.eye(3, dtype="float64")


case(
    "matmul", lambda a, b: [a @ b, paddle.matmul(a, a, True), paddle.matmul(b, a, True, True)], A, B
)
case(
    "matmul_vectors",
    lambda a, b, v: [a @ v, v @ b, v @ v, paddle.matmul(v, a, True, True)],
    A,
    B,
    V,
)
case("matmul_broadcast", lambda a, b: a @ b, f32((2, 1), 1, 3, 4), f32(3, 4, 2))
case("matmul_int", lambda a, b: a @ b, i64(2, 3), i64(3, 2))
case("linear", lambda x: [paddle.nn.Linear(4, 5)(x), paddle.nn.Linear(4, 2, bias_attr=False)(x)], A)
case("bmm+mm+mv", lambda a, b, v: [paddle.bmm(a, b), a[0].mm(b[0]), a[0].mv(v)], A, B, V)
case("dot", lambda a, v: [paddle.dot(v, v), paddle.dot(a[0], a[1])], A, V)
case("inner+outer+kron", lambda a, v: [a.inner(v), a.outer(v), a.kron(v), v.kron(a)], f32(2, 4), V)
case("addmm", lambda c, a, b: paddle.addmm(c, a, b, 0.5, 2.0), f32(1, 2), f32((2, 3), 4), f32(4, 2))
case(
    "baddbmm",
    lambda c, a, b: paddle.baddbmm(c, a, b, beta=0.5, alpha=2.0),
    f32(2, 3, 2),
    f32(2, 3, 4),
    f32(2, 4, 2),
    on="3.3",
)
case("cross", lambda x, y: [paddle.cross(x, y), paddle.cross(x, y, 2)], f32(2, 3, 3), f32(2, 3, 3))
case("tensordot", lambda a, b: paddle.tensordot(a, b, [[0, 2], [0, 1]]), f32(2, 3, 4), f32(2, 4, 2))
case("multi_dot", lambda *xs: paddle.linalg.multi_dot(list(xs)), V, f32(4, 3), f32(3, 2))
case("cov+corrcoef", lambda x: [paddle.linalg.cov(x), paddle.linalg.corrcoef(x)], f32(3, 6))
EQUATIONS = ["bij,bjk->bik", "bij,bjk", "...j,...jk->...k", "bij,bjk->kb", "bij,cjk->bcik"]
case("einsum", lambda a, b: [paddle.einsum(e, a, b) for e in EQUATIONS if "..." not in e], A, B)
case(
    "einsum_one",
    lambda x: [paddle.einsum(e, x) for e in ("bij->jb", "bii->bi", "bii", "...i->i...", "bij->")],
    f32((2, 3), 3, 3),
)
case(
    "einsum_ellipsis",
    lambda a, b: paddle.einsum("...ij,...jk->...ik", a, b),
    f32(2, 1, 3, 4),
    f32(3, 4, 2),
)
case("einsum_three", lambda a, b, v: paddle.einsum("bij,bjk,j->ik", a, b, v), A, B, V)
case(
    "einsum_attention",
    lambda q, k: paddle.einsum("bqhd,bkhd->bhqk", q, k),
    f32((1, 2), (3, 5), 2, 4),
    f32((1, 2), 3, 2, 4),
)
case("einsum_vectors", lambda v: [paddle.einsum("i,j->ij", v, v), paddle.einsum("i,i->", v, v)], V)
case(
    "inverse+det+slogdet",
    lambda x: [paddle.inverse(x), paddle.linalg.det(x), paddle.linalg.slogdet(x)],
    SQUARE,
)
case(
    "solve",
    lambda a, b: [paddle.linalg.solve(a, b), paddle.linalg.solve(a[0], b[0, :, 0])],
    SQUARE,
    f64((2, 1), 3, 2),
)
case(
    "triangular_solve",
    lambda a, b: [
        paddle.linalg.triangular_solve(a, b, *flags)
        for flags in [(True, False, False), (False, True, False), (False, False, True)]
    ],
    SQUARE,
    f64(3, 2),
)
case("cholesky", lambda x: [paddle.linalg.cholesky(definite(x), u) for u in (False, True)], SQUARE)
case(
    "cholesky_solve",
    lambda a, b: [paddle.linalg.cholesky_solve(b, a, u) for u in (False, True)],
    f64(3, 3),
    f64(3, 2),
)
# The signs of eigenvectors and singular vectors are arbitrary.
case(
    "eigh+eigvalsh",
    lambda x: [[v.abs() for v in paddle.linalg.eigh(x, "U")], paddle.linalg.eigvalsh(x)],
    SQUARE,
)
case("svd", lambda x: [v.abs() for v in paddle.linalg.svd(x)], TALL)
case("svdvals", lambda x: paddle.linalg.svdvals(x), TALL, on="3.3")
case("qr", lambda x: [paddle.linalg.qr(x), paddle.linalg.qr(x, "r")], TALL)
case("pinv", lambda x: paddle.linalg.pinv(x), TALL)
case("cond", lambda x: [paddle.linalg.cond(x), paddle.linalg.cond(x, 1)], f64(3, 3))
case("matrix_rank", lambda x: paddle.linalg.matrix_rank(x), given([[1, 2], [2, 4], [3, 6]]))
case("lstsq", lambda x, y: paddle.linalg.lstsq(x, y)[0], TALL, f64(5, 2))

SIGNAL, SPECTRUM = f32((2, 3), 4, 6), f32((2, 3), 4, 5, 2)
TAKES_REALS = ("rfft", "ihfft")


def transforms(name, x):
    """Complex numbers enter and leave as pairs of reals, so that ONNX can run the case too."""
    x = x if name in TAKES_REALS else paddle.as_complex(x)
    once, twice, many = (getattr(paddle.fft, name + suffix) for suffix in ("", "2", "n"))
    results = [once(x, norm=norm) for norm in ("backward", "ortho", "forward")]
    results += [once(x, 3, 1), twice(x), many(x, axes=[2, 1], norm="ortho")]
    return [paddle.as_real(y) if paddle.is_complex(y) else y for y in results]


for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    case(
        f"{name}+{name}2+{name}n",
        partial(transforms, name),
        SIGNAL if name in TAKES_REALS else SPECTRUM,
    )
case("fft_of_real", lambda x: [paddle.fft.fft(x).real(), paddle.fft.rfft(x).abs()], SIGNAL)
case("fft_complex_ports", lambda z: paddle.fft.ifft(z), c64((2, 3), 5), onnx=False)
case("stft", lambda x: paddle.signal.stft(x, 8, 4).abs(), f32(2, 20))
case("istft", lambda x: paddle.signal.istft(paddle.as_complex(x), 8, 4), f32(2, 5, 4, 2))
case(
    "fftshift+fftfreq",
    lambda x: [paddle.fft.fftshift(x), paddle.fft.ifftshift(x, 1), paddle.fft.fftfreq(5)],
    SIGNAL,
)
case(
    "frame",
    lambda x: [paddle.signal.frame(x, 3, 2), paddle.signal.frame(x, 2, 1, 0)],
    f32(3, (7, 8)),
)
case(
    "overlap_add",
    lambda x: [paddle.signal.overlap_add(x, 2), paddle.signal.overlap_add(x, 1, 0)],
    f32(2, 3, 4),
)

raw("mul", "mul", {"X": f32((2, 3), 3, 4), "Y": weight(f32(12, 5))}, on=FLUID)
raw(
    "mul_columns",
    "mul",
    {"X": A, "Y": f32(2, 2, 3, 2)},
    x_num_col_dims=2,
    y_num_col_dims=2,
    on=FLUID,
)
case(
    "products_ragged",
    lambda x, w: [op(n, {"X": x, "Y": w}) for n in ("mul", "matmul")],
    f32(ROWS, 4, lod=[[[2, 1]]]),
    weight(f32(4, 2)),
    on=FLUID,
)
raw("matmul_alpha", "matmul", {"X": A, "Y": A}, transpose_Y=True, alpha=0.25, on=FLUID)
raw("matmul_dot", "matmul", {"X": V, "Y": V}, on=FLUID)
raw("dot_fluid", "dot", {"X": f32(2, 4), "Y": f32(2, 4)}, on="1.8")
case(
    "matrix_power",
    lambda x: [paddle.linalg.matrix_power(x, n) for n in (0, 1, 5, -2)],
    f64(2, 3, 3),
)
case(
    "linear_v2",
    lambda x, w, b: [
        paddle._C_ops.linear_v2(x, w, b, False),
        paddle._C_ops.linear_v2(x, w, b, True),
    ],
    A,
    weight(f32(4, 4)),
    weight(f32(4)),
    on="3.3",
)
case("vecdot+ger", lambda a, v: [paddle.vecdot(a, a), paddle.ger(v, v)], A, V, on="3.3")
case(
    "cholesky_inverse",
    lambda x: paddle.linalg.cholesky_inverse(x.tril()),
    f64(3, 3, low=1),
    on="3.3",
)
case(
    "householder_product",
    lambda x, t: paddle.linalg.householder_product(x, t),
    f64(3, 2),
    f64(2),
    on="3.3",
)
case("solve_vectors", lambda a, b: paddle.linalg.solve(a, b), f64(2, 3, 3), f64(2, 3))
case("slogdet_pair", lambda x: list(paddle.compat.slogdet(x)), SQUARE, on="3.3")
case(
    "matrix_rank_tolerances",
    lambda x, t: [
        paddle.linalg.matrix_rank(x, **options)
        for options in (
            {"tol": 1.0},
            {"tol": t},
            {"atol": 1.0},
            {"rtol": 0.4},
            {"atol": 0.1, "rtol": 0.9},
            {"hermitian": True},
        )
    ],
    f32(4, 3, 3),
    given([1.5]),
    on="3.3",
)
case("inv+rfftfreq", lambda x: [paddle.linalg.inv(x), paddle.fft.rfftfreq(6)], SQUARE)
case("ormqr", lambda x, t, y: paddle.linalg.ormqr(x, t, y), f64(3, 3), f64(3), f64(3, 2), on="3.3")
