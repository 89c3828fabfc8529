"""Layers with randomly drawn settings. Each takes a Draft and a value, and gives a value."""

import math

from oarlock.core.ops.conv import Conv, ConvTranspose
from oarlock.core.ops.pool import AdaptivePool, Pool
from oarlock.core.ops.reduction import LayerNorm, Softmax
from oarlock.core.ops.resize import Resize
from oarlock.core.ops.shape import Tile
from oarlock.core.ops.slicing import END, Pad, SetSlice
from oarlock.core.types import FLOAT32
from oarlock.errors import OperandError
from properties.draft import CHANNELS

# All are continuous, so that a difference in rounding stays small.
ACTIVATIONS = {
    **dict.fromkeys(["relu", "sigmoid", "tanh", "hard_swish", "gelu", "gelu_tanh"], ()),
    **dict.fromkeys(["abs", "neg", "erf", "softplus"], ()),
    "leaky_relu": (0.1,),
    "elu": (0.7,),
    "clip": (-0.5, 1.5),
    "hard_sigmoid": (0.2, 0.5),
}


def _axis(d, x):
    if not x.rank:
        raise OperandError("a scalar has no axis")
    return d.random.randrange(x.rank)


def _spatial_axes(x):
    if not 3 <= x.rank <= 5:
        raise OperandError("not a batch of images")
    return x.rank - 2


def _groups_and_filters(d, channels):
    divisors = [n for n in range(1, channels + 1) if channels % n == 0] or [1]
    groups = d.pick(1, 1, divisors[-1], d.pick(*divisors))
    return groups, d.pick(*CHANNELS) if groups == 1 else groups * d.pick(1, 1, 1, 2, 3)


def _pads(d, axes, most=2):
    return tuple(d.picks(2, *range(most + 1)) for _ in range(axes))


def _bias(d, filters):
    return d.pick((), (d.weight([filters]),))


def conv(d, x):
    axes, channels = _spatial_axes(x), d.sizes(x)[1]
    groups, filters = _groups_and_filters(d, channels)
    if d.pick(True, False):  # What real networks use has the most specialized kernels.
        side = d.pick(1, 3, 3, 5)
        window, strides = (side,) * axes, (d.pick(1, 1, 2),) * axes
        op = Conv(strides, ((side // 2, side // 2),) * axes, (1,) * axes, groups)
    else:
        window, strides = d.picks(axes, 1, 2, 3, 3, 4, 7), d.picks(axes, 1, 1, 2, 3)
        pads = d.pick(None, *(_pads(d, axes, most) for most in (0, 2, 4)))
        op = Conv(strides, pads, d.picks(axes, 1, 1, 2, 3) if pads else (1,) * axes, groups)
    shape = (filters, channels // groups, *window)
    return d.emit(op, x, d.weight(shape, math.prod(shape[1:])), *_bias(d, filters))


def block(d, x):
    """A widening conv, a 3x3 one, dense or depthwise, and another: enough work to share out."""
    axes, width = _spatial_axes(x), d.pick(*(n for n in CHANNELS if n >= 16))
    for side, groups in ((1, 1), (3, d.pick(1, width)), (1, 1))[: d.pick(2, 3)]:
        op = Conv((1,) * axes, ((side // 2,) * 2,) * axes, (1,) * axes, groups)
        shape = (width, d.sizes(x)[1] // groups, *(side,) * axes)
        x = d.emit(op, x, d.weight(shape, math.prod(shape[1:])))
        x = d.grow(x, [activation, batch_norm], 1)[-1]
    return x


def conv_transpose(d, x):
    axes, channels = _spatial_axes(x), d.sizes(x)[1]
    groups, filters = _groups_and_filters(d, channels)
    if d.pick(True, False):
        window = d.picks(axes, 2, 2, 3)
        op = ConvTranspose(window, _pads(d, axes, 0), (1,) * axes, (0,) * axes, groups)
    else:
        window, strides = d.picks(axes, 1, 2, 3, 4), d.picks(axes, 1, 2, 2, 3)
        extra = tuple(d.random.randrange(stride) for stride in strides)
        op = ConvTranspose(strides, _pads(d, axes), d.picks(axes, 1, 1, 2), extra, groups)
    weight = d.weight((channels, filters // groups, *window), channels // groups)
    return d.emit(op, x, weight, *_bias(d, filters))


def pool(d, x):
    axes, kind = _spatial_axes(x), d.pick("max", "avg")
    if d.pick(True, False, False):
        return d.emit(AdaptivePool(kind, d.picks(axes, 1, 2, 3, 7)), x)
    window = d.picks(axes, 2, 3, 3, 5)
    # Each window must cover some of the input, or it has no maximum and no average.
    strides = tuple(d.pick(1, 2, side) for side in window)
    even = tuple((d.pick(0, side // 2),) * 2 for side in window)
    ceil_mode = d.pick(True, False)
    pads = _pads(d, axes, 0) if ceil_mode else d.pick(None, even)
    return d.emit(Pool(kind, window, strides, pads, ceil_mode, d.pick(True, False)), x)


def resize(d, x):
    axes = _spatial_axes(x)
    mode = d.pick("nearest", "nearest", "linear", "cubic" if axes == 2 else "linear")
    mapping = d.pick("asymmetric", "align_corners", "half_pixel")
    if mode == "nearest" and mapping == "half_pixel":
        mapping = "asymmetric"
    scales = d.constant(d.picks(axes, 0.5, 1, 2, 2, 2, 4), FLOAT32)
    return d.emit(Resize(mode, mapping), x, d.pick(scales, d.ints(d.picks(axes, 1, 4, 9, 16))))


def activation(d, x):
    name = d.pick(*ACTIVATIONS)
    return d.apply(name, x, parameters=ACTIVATIONS[name])


def arithmetic(d, x):
    """With a constant or a second input, broadcast along some axes."""
    sizes = d.sizes(x)
    per_channel = [n if axis == 1 else 1 for axis, n in enumerate(sizes)]
    anyhow = [d.pick(n, 1) for n in sizes][d.pick(0, 0, 1, 2) :]
    shape = d.pick((), per_channel, per_channel, anyhow)
    y = d.input(shape) if d.pick(True, False, False) and 0 not in shape else d.weight(shape)
    return d.apply(d.pick("add", "add", "mul", "mul", "sub", "max", "min"), *d.pick((x, y), (y, x)))


def batch_norm(d, x):
    ones = (1,) * _spatial_axes(x)
    shape = (d.sizes(x)[1], *ones)
    return d.add(d.mul(x, d.weight(shape)), d.weight(shape))


def residual(d, x):
    branch = d.grow(x, [conv, activation, batch_norm, dense], d.pick(1, 2))[-1]
    return d.apply(d.pick("add", "add", "mul"), *d.pick((x, branch), (branch, x)))


def squeeze_and_excite(d, x):
    means = d.reduce("mean", x, range(2, 2 + _spatial_axes(x)), keepdims=True)
    return d.mul(x, d.apply("sigmoid", d.grow(means, [conv, batch_norm], 1)[-1]))


def concat(d, x):
    layers = [conv, pool, activation, arithmetic]
    parts = [d.grow(x, layers, 1)[-1] for _ in range(d.pick(1, 2, 3))] + [x] * d.pick(0, 1, 2)
    d.random.shuffle(parts)
    return d.concat(parts, d.pick(min(1, x.rank - 1), _axis(d, x)))


def dense(d, x):
    depth, width = d.sizes(x)[-1] if x.rank else 1, d.pick(*CHANNELS, 131, 256, 523)
    return d.add(d.matmul(x, d.weight((depth, width), depth)), d.weight([width]))


def attention(d, x):
    if x.rank < 2:
        raise OperandError("not a matrix")
    scores = d.matmul(x, d.move_axis(d.apply("tanh", x), -1, -2))
    return d.matmul(d.emit(Softmax(x.rank - 1), d.mul(scores, 0.1)), x)


def softmax(d, x):
    return d.emit(Softmax(_axis(d, x), log=d.pick(False, False, True)), x)


def layer_norm(d, x):
    # A large epsilon keeps nearly constant rows from amplifying their rounding.
    return d.emit(LayerNorm(d.pick(x.rank - 1, _axis(d, x)), 0.01), x)


def reduce(d, x):
    axes = {_axis(d, x) for _ in range(d.pick(1, 1, 2))}
    return d.reduce(d.pick("sum", "mean", "max", "min"), x, sorted(axes), d.pick(True, False))


def transpose(d, x):
    return d.transpose(x, d.random.sample(range(x.rank), x.rank))


def reshape(d, x):
    axis = _axis(d, x)
    sizes = d.sizes(x)
    if 0 in sizes:
        raise OperandError("-1 has no meaning here")
    part = d.pick(*(n for n in range(1, sizes[axis] + 1) if sizes[axis] % n == 0))
    split, merged = [part, -1, *sizes[axis + 1 :]], [-1, *sizes[axis + 2 :]]
    return d.reshape(x, [0] * axis + (merged if x.rank > 4 else d.pick(split, merged)))


def _bounds(d, x):
    step = d.pick(1, 1, 2, 3, -1, -2)
    start, end = d.pick(0, 1, 2, -3), d.pick(END, END, -1, 5)
    return [_axis(d, x)], *([n] for n in ((start, end, step) if step > 0 else (-1, -END, step)))


def cut(d, x):
    return d.slice(x, *_bounds(d, x))


def overwrite(d, x):
    axes, *bounds = _bounds(d, x)
    update = activation(d, d.slice(x, axes, *bounds))
    return d.emit(SetSlice(tuple(axes)), x, update, *map(d.ints, bounds))


def pad(d, x):
    _axis(d, x)
    amounts = [d.pick(0, 1, 2) if axis >= x.rank - 2 else 0 for axis in [*range(x.rank)] * 2]
    mode = d.pick("constant", "constant", "reflect", "edge")
    return d.emit(Pad(mode), x, d.ints(amounts), d.constant(d.pick(0, 0, 1.5), FLOAT32))


def gather(d, x):
    axis = _axis(d, x)
    size = max(d.sizes(x)[axis], 1)
    return d.gather(x, d.ints(d.picks(d.pick(1, 2, 9), *range(-size, size))), axis)


def tile(d, x):
    _axis(d, x)
    return d.emit(Tile(), x, d.ints(d.picks(x.rank, 1, 1, 1, 2, 3)))


MOVEMENTS = [transpose, transpose, reshape, cut, overwrite, pad, gather, tile]
IMAGE_LAYERS = [
    *[conv, conv, block] * 2,
    *[activation, batch_norm, arithmetic] * 2,
    *[conv_transpose, pool, resize, residual, squeeze_and_excite, concat, pad, cut, softmax],
]
TENSOR_LAYERS = [
    *MOVEMENTS,
    *[activation, arithmetic, dense] * 2,
    *[attention, softmax, layer_norm, reduce, residual, concat],
]
