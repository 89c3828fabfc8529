"""What scripts compute around a model, with its dtypes. Recorded with Paddle 3.3.1."""

import json

import numpy as np
import paddle
import paddle.nn.functional as F

GIVEN = {
    "f": np.float32([[0.5, -1.5, 2.5], [3.25, 0.5, -0.75]]),
    "d": np.float64([[1.5, 2, -3], [0.25, 5, 6]]),
    "n": np.int64([[7, -7, 2], [0, 2, 2]]),
    "i": np.int32([[3, -2, 2], [1, 5, -4]]),
    "u": np.uint8([[200, 1, 3], [4, 250, 6]]),
    "b": np.bool_([[1, 0, 1], [0, 0, 1]]),
    "s": np.array(2.5, np.float64),
    "k": np.int64([2, 0]),
    "p": np.float32([[[[1, 2, 4], [8, 3, 0]]]]),
    "c": np.arange(12, dtype=np.float32).reshape(2, 3, 2),
}
# Expressions are parted by semicolons and line ends.
TABLE = """
to_tensor(1); to_tensor(1.5); to_tensor(True); to_tensor([1, 2.5]); to_tensor([[1], [2]])
to_tensor(np.float64([1])); to_tensor(np.float64(1)); to_tensor([np.int32([1, 2])]); to_tensor([])
to_tensor([1.7, -1.7], "int32"); to_tensor(i, dtype=float32); to_tensor([i, i]); to_tensor((1, 2))
to_tensor([1], np.uint8); to_tensor([2**40 + 1], "float64"); to_tensor(1, place=CPUPlace())
f.shape; f.ndim; f.dim(); len(f); f.T; f.tolist(); s.item(); f.item(4); float(s); int(k[0])
f.dtype == float32; n.dtype == int32; bool(f[0, 0] > 0); is_tensor(f); is_tensor(1); list(f)
f.numpy(); np.array(i); np.argmax(f.numpy()); f.cpu().detach().clone(); [5, 6, 7][k[0]]; f"{s:.2f}"
f[0]; f[0, 1]; f[:, -1]; f[:, ::-1]; f[..., None]; f[:, k]; f[[1, 0]]; f[b]; f[f > 9]; f[k[1]]
f[[0, 1], [2, 0]]; c[0, :, [1, 0]]; c[:, k, 1]; f[:, : k[0]]; f[b[:, 0]]; f[2]; f[np.int64([1])]
assigned(f, 0, 9); assigned(f, b, 0); assigned(n, (slice(None), 1), k); assigned(i, 0, 1.5)
f + 1; 1 - f; f * 2.5; f / 2; 2 / f; f ** 2; 2 ** f; f // 2; f % 2; -f; abs(i); f @ f.T
i + 1; i + 1.5; i / 2; n / n[0]; n // 2; n % 3; i ** 2; i * True; u + 100; u / 300; u * 0.5; b + 1
f + d; f + s; i + s; f + n; i + n; f * b; f + np.float32([1, 2, 3]); f * np.float64(2); f - f[0]
f > 0; f == 0.5; n != 2; n <= 1.5; f >= d; f < s; 0 < f; ~b; b & (f > 0); b | b[0]; b ^ b[0]
i & i[0]
add(f, d); subtract(n, n[0]); multiply(f, f); divide(i, i); floor_divide(i, i[0]); pow(f, 2)
mod(n, n[0]); maximum(f, d); minimum(i, i[0]); equal(n, n[0]); greater_than(f, f[0])
logical_and(b, b[0]); logical_or(b, b[0]); logical_not(b); matmul(f, f, transpose_y=True)
f.astype("int64"); f.astype(bool); n.astype(np.float32); cast(u, float32); b.cast("int32")
exp(f); log(abs(f)); sqrt(d); tanh(f); sin(f); cos(f); exp(i); floor(f); ceil(f); round(f); sign(f)
square(i); isnan(log(f)); isinf(f / 0.0); isfinite(log(f)); clip(f, 0, 1); f.clip(min=0)
clip(i, 0, 2)
f.sum(); f.sum(1); i.sum(); b.sum(0); sum(f, [0, 1], keepdim=True); sum(n, 0, "float32"); u.sum()
f.mean(); d.mean(-1); mean(f, 0, True); f.max(); max(n, 1); f.min(axis=0, keepdim=True); prod(i, 1)
b.all(); b.any(1); all(b, 0); cumsum(f); cumsum(i, 1); numel(f); shape(f); f.size
f.argmax(); argmax(n, 1); argmax(f, -1, True, "int32"); argmin(f, 0); argmax(f, keepdim=True)
argsort(s)
argsort(n); argsort(n, descending=True); sort(f, 0); f.sort(descending=True); nonzero(b)
topk(f, 2); topk(n, 2); topk(f, 1, 0); f.topk(k=2, largest=False); topk(f, k[0]); topk(f, 4)
where(b, f, -f); where(b, 1, 0); where(b, f, 0.0); where(b, 1.0, 0.0); where(b); nonzero(b, True)
f.reshape([3, -1]); reshape(c, [0, -1]); f.reshape((k[0], 3)); f.reshape([4]); c.flatten(1)
flatten(s); squeeze(p); p.squeeze(0); squeeze(p, [1, 2]); f.unsqueeze(0); unsqueeze(f, [0, -1])
c.transpose([2, 0, 1]); flip(f, [1]); f.flip(0); tile(k, [2, 2]); expand(k, [2, -1]); unbind(f, 1)
concat([f, f]); concat((i, i), axis=-1); concat([f, d]); stack([k, k], 1); stack([s, s])
split(f, 3, 1); split(f, [1, -1], axis=1); split(f, 2, 1); gather(f, k, 1); index_select(f, k, 1)
gather_nd(f, to_tensor([[1, 2], [0, 0]])); take_along_axis(f, argsort(f), 1); masked_select(f, b)
unique(n); allclose(f, f + 1e-9); equal_all(n, n); equal_all(n, -n); allclose(f, f + 1e-3)
zeros([2]); ones([1, 2], "int64"); full([2], 7); full([1], True); full([2], 1.5, int32); zeros(k)
zeros_like(i); ones_like(f, "bool"); full_like(n, 3); arange(3); arange(0, 1, 0.25); arange(k[0])
arange(1, 7, 2, "float32"); linspace(0, 1, 3); rand([2, 3]) * 0; randn([2]) * 0; randint(3, 4, [2])
F.softmax(f); F.softmax(d, axis=0); F.softmax(f * 100); F.log_softmax(f); F.sigmoid(f * 50)
F.relu(f)
F.normalize(f); F.normalize(f, p=1, axis=0); F.one_hot(k, 3); F.one_hot(k, 2); f.sigmoid()
F.interpolate(p, [3, 5]); F.interpolate(p, (3, 5), mode="bilinear")
F.interpolate(p, scale_factor=2)
F.interpolate(p, [3, 5], mode="bilinear", align_corners=True)
F.interpolate(p, [3, 4], mode="bicubic")
F.interpolate(p, scale_factor=1.5, mode="bilinear", align_mode=1)
"""


def assigned(tensor, key, value):
    tensor = tensor.clone()
    tensor[key] = value
    return tensor


def described(value):
    if isinstance(value, (list, tuple)):
        return [described(part) for part in value]
    if isinstance(value, (paddle.Tensor, np.ndarray, np.generic)):
        array = np.array(value)
        values = [x if np.isfinite(x) else str(x) for x in array.ravel().tolist()]
        return [isinstance(value, paddle.Tensor), array.dtype.name, array.shape, values]
    return value


class Names(dict):
    def __missing__(self, name):
        if name in ("bool", "float", "int", "len", "list", "slice"):
            raise KeyError(name)  # Python's own
        return getattr(paddle, name)


def outcome(expression):
    names = Names({name: paddle.to_tensor(array) for name, array in GIVEN.items()})
    names.update(np=np, F=F, assigned=assigned)
    try:
        return described(eval(expression, {}, names))
    except Exception:
        return "refused"


paddle.seed(1)
paddle.set_device("cpu")
paddle.disable_static(paddle.CPUPlace())
with paddle.no_grad():
    expressions = [part.strip() for line in TABLE.strip().splitlines() for part in line.split(";")]
    print(json.dumps({expression: outcome(expression) for expression in expressions}))
