"""Attention and bilinear layers."""

import paddle

from recording.forging import forged
from recording.inputs import f32
from recording.layers import F, nn
from recording.table import case, raw


def flash(q, k, v, mask, causal):
    slots = {"q": q, "k": k, "v": v, "fixed_seed_offset": None, "attn_mask": mask}
    return forged("flash_attn", slots, "out", causal=causal, dropout=0.1, is_test=True)


def memory_efficient(q, k, v, mask, causal):
    slots = {"query": q * 2, "key": k, "value": v, "bias": mask}
    return forged("memory_efficient_attention", slots, "output", causal=causal, scale=32**-0.5)


def hide_future(logits):
    return logits + paddle.triu(paddle.full([3, 3], -1e9), 1)


def attended(q, k, v, mask, causal):
    q, k, v = (x.repeat_interleave(4 // x.shape[2], 2).transpose([0, 2, 1, 3]) for x in (q, k, v))
    logits = paddle.matmul(q, k, transpose_y=True) / 8**0.5
    weights = F.softmax(hide_future(logits) if causal else logits + mask)
    return paddle.matmul(weights, v).transpose([0, 2, 1, 3])


def masked_and_causal(attend):
    return lambda q, k, v, mask: [attend(q, k, v, mask, False), attend(q, k, v, None, True)]


def fused_softmaxes(x, mask):
    fused = paddle.incubate
    return [fused.softmax_mask_fuse(x, mask), fused.softmax_mask_fuse_upper_triangle(x)]


for attend in (flash, memory_efficient):
    case(
        attend.__name__,
        masked_and_causal(attend),
        f32((1, 2), 3, 4, 8),
        f32((1, 2), 3, 2, 8),
        f32((1, 2), 3, 2, 8),
        f32((1, 2), 1, 3, 3),
        stand_in=masked_and_causal(attended),
    )
case(
    "fused_softmax",
    fused_softmaxes,
    f32(2, 2, 3, 3),
    f32(2, 1, 3, 3),
    stand_in=lambda x, mask: [F.softmax(x + mask), F.softmax(hide_future(x))],
)
case(
    "multi_head", lambda x, y: nn.MultiHeadAttention(8, 2)(x, y, y), f32(2, (3, 1), 8), f32(2, 4, 8)
)
case("bilinear", lambda x, y: nn.Bilinear(3, 4, 2)(x, y), f32((1, 3), 3), f32((1, 3), 4))
raw("positions", "add_position_encoding", {"X": f32(2, (3, 5), (6, 2))}, alpha=0.7, beta=1.3)
