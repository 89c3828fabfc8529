"""The definitions of ONNX Runtime's own ops, which the onnx package lacks."""

from __future__ import annotations

from typing import Any, NamedTuple

MICROSOFT = "com.microsoft."
_MANY = 2**31


class ContribOp(NamedTuple):
    """An attribute is given as its default or, if it has none, as the name of its type."""

    least_inputs: int
    most_inputs: int
    most_outputs: int = 1
    attributes: dict[str, Any] = {}  # noqa: RUF012
    required: tuple[str, ...] = ()


_WINDOW = {"auto_pad": "NOTSET", "kernel_shape": "INTS", "pads": "INTS", "strides": "INTS"}
_CONV = _WINDOW | {"dilations": "INTS", "group": 1}
_GEMM = {"alpha": 1.0, "transA": 0, "transB": 0}
_NORM = {"epsilon": 1e-12}
_HEADS = {"num_heads": "INT", "scale": 0.0, "unidirectional": 0, "mask_filter_value": -10000.0}
_PACKED_HEADS = _HEADS | {"do_rotary": 0, "past_present_share_buffer": 0}
_ACTIVATION = {f"activation_{name}": "FLOAT" for name in ("alpha", "beta", "gamma")}
_LSTM = {"direction": "forward", "hidden_size": "INT", "input_forget": 0, "clip": "FLOAT"}
_LSTM |= {"activations": "STRINGS", "activation_alpha": "FLOATS", "activation_beta": "FLOATS"}
_GROUPS = {"num_heads": "INT", "kv_num_heads": "INT", "scale": 0.0, "softcap": 0.0, "causal": 1}
_GROUPS |= {"do_rotary": 0, "rotary_interleaved": 0, "local_window_size": -1, "qk_output": 0}
_GROUPS |= {"smooth_softmax": -1, "sliding_window_cache": 0, "qk_norm_epsilon": 1e-6}
_GROUPS |= {"k_quant_type": "NONE", "v_quant_type": "NONE"}
_ROTARY = {"num_heads": 0, "rotary_embedding_dim": 0, "interleaved": 0, "is_packed_batching": 0}
_BLOCKS = {"K": "INT", "N": "INT", "block_size": "INT", "bits": 4, "accuracy_level": 0}
_TABLE = {"gather_axis": 0, "quantize_axis": 1, "block_size": 128, "bits": 4}
_POOL = _WINDOW | {"ceil_mode": 0, "count_include_pad": 0, "channels_last": 0}
_BY_HEADS = ("num_heads",)

_MICROSOFT_OPS = {
    "Attention": ContribOp(
        2, 7, 2, _PACKED_HEADS | {"qkv_hidden_sizes": "INTS", "rotary_embedding_dim": 0}, _BY_HEADS
    ),
    "BiasGelu": ContribOp(2, 2),
    "DequantizeLinear": ContribOp(2, 3, 1, {"axis": 1}),
    "DynamicQuantizeLSTM": ContribOp(12, 12, 3, _LSTM),
    "DynamicQuantizeMatMul": ContribOp(3, 5),
    "EmbedLayerNormalization": ContribOp(7, 9, 3, _NORM | {"mask_index_type": "INT"}),
    "FastGelu": ContribOp(1, 2),
    "FusedConv": ContribOp(2, 4, 1, _CONV | {"activation": "", "activation_params": "FLOATS"}),
    "FusedGemm": ContribOp(2, 3, 1, _GEMM | _ACTIVATION | {"beta": 1.0, "activation": ""}),
    "FusedMatMul": ContribOp(2, 2, 1, _GEMM | {"transBatchA": 0, "transBatchB": 0}),
    "GatherBlockQuantized": ContribOp(3, 4, 1, _TABLE),
    "Gelu": ContribOp(1, 1),
    "GroupQueryAttention": ContribOp(7, 17, 4, _GROUPS, ("num_heads", "kv_num_heads")),
    "MatMulIntegerToFloat": ContribOp(4, 7),
    "MatMulNBits": ContribOp(3, 6, 1, _BLOCKS | {"weight_prepacked": 0}, ("K", "N", "block_size")),
    "MultiHeadAttention": ContribOp(1, 10, 4, _HEADS, _BY_HEADS),
    "QAttention": ContribOp(5, 9, 2, _PACKED_HEADS, _BY_HEADS),
    "QEmbedLayerNormalization": ContribOp(18, 18, 2, _NORM | {"mask_index_type": "INT"}),
    "QGemm": ContribOp(6, 9, 1, _GEMM),
    "QLinearAdd": ContribOp(7, 8),
    "QLinearAveragePool": ContribOp(4, 5, 1, _POOL, ("kernel_shape",)),
    "QLinearConcat": ContribOp(3, _MANY, 1, {"axis": "INT"}, ("axis",)),
    "QLinearGlobalAveragePool": ContribOp(5, 5, 1, {"channels_last": 0}),
    "QLinearLeakyRelu": ContribOp(4, 5, 1, {"alpha": 0.01}),
    "QLinearMul": ContribOp(7, 8),
    "QLinearSigmoid": ContribOp(4, 5),
    "QLinearSoftmax": ContribOp(5, 5, 1, {"axis": -1, "opset": "INT"}, ("opset",)),
    "QLinearWhere": ContribOp(9, 9),
    "QuantizeLinear": ContribOp(2, 3, 1, {"axis": 1}),
    "QuickGelu": ContribOp(1, 1, 1, {"alpha": 1.702}),
    "RotaryEmbedding": ContribOp(4, 4, 1, _ROTARY | {"scale": 1.0}),
    "SkipLayerNormalization": ContribOp(3, 5, 4, _NORM),
    "SkipSimplifiedLayerNormalization": ContribOp(3, 4, 4, _NORM),
}
CONTRIB_OPS = {MICROSOFT + name: op for name, op in _MICROSOFT_OPS.items()}
# ONNX Runtime has put this one into the standard's domain.
CONTRIB_OPS["SimplifiedLayerNormalization"] = ContribOp(
    2, 2, 2, {"axis": -1, "epsilon": 1e-5, "stash_type": 1}
)


def microsoft(*names: str) -> list[str]:
    return [MICROSOFT + name for name in names]
