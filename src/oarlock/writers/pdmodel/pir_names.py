"""What PIR renamed. An op or an operand that is not here kept its legacy name.

Operands go by the names that their lowering rule gives them.
"""

from __future__ import annotations

_ELEMENTWISE = {
    "add": "add", "subtract": "sub", "multiply": "mul", "divide": "div", "maximum": "max",
    "minimum": "min", "remainder": "mod", "floor_divide": "floordiv", "fmax": "fmax",
    "fmin": "fmin", "heaviside": "heaviside",
}  # fmt: skip
_REDUCTIONS = ("sum", "mean", "prod", "max", "min", "amax", "amin", "all", "any")
_RESIZES = [f"{how}_interp" for how in ("nearest", "linear", "bilinear", "trilinear", "bicubic")]
_SECOND_VERSIONS = (
    *("diag", "expand", "expand_as", "generate_proposals", "isfinite", "isinf", "isnan"),
    *("matmul", "one_hot", *_RESIZES),
)

LEGACY_TYPES = {
    **{name: f"elementwise_{short}" for name, short in _ELEMENTWISE.items()},
    **{name: f"reduce_{name}" for name in _REDUCTIONS},
    **{name: f"{name}_v2" for name in _SECOND_VERSIONS},
    **{name: f"{name}2" for name in ("reshape", "squeeze", "transpose", "unsqueeze")},
    "add_n": "sum",
    "arange": "range",
    "argmax": "arg_max",
    "argmin": "arg_min",
    "array_length": "lod_array_length",
    "array_read": "read_from_array",
    "array_to_tensor": "tensor_array_to_tensor",
    "assign_out": "assign",
    "bilinear": "bilinear_tensor_product",
    "crop": "crop_tensor",
    "cross_entropy_with_softmax": "softmax_with_cross_entropy",
    "det": "determinant",
    "embedding": "lookup_table_v2",
    "flatten": "flatten_contiguous_range",
    "full": "fill_constant",
    "full_batch_size_like": "fill_constant_batch_size_like",
    "full_like": "fill_any_like",
    "full_with_tensor": "fill_constant",
    "gaussian": "gaussian_random",
    "grid_sample": "grid_sampler",
    "hardshrink": "hard_shrink",
    "hardsigmoid": "hard_sigmoid",
    "hardswish": "hard_swish",
    "hardtanh": "brelu",
    "hsigmoid_loss": "hierarchical_sigmoid",
    "matrix_rank_tol": "matrix_rank",
    "mean_all": "mean",
    "memcpy": "assign",
    "memcpy_d2h": "assign",
    "nonzero": "where_index",
    "numel": "size",
    "repeat_interleave_with_tensor_index": "repeat_interleave",
    "send_u_recv": "graph_send_recv",
    "send_ue_recv": "graph_send_ue_recv",
    "send_uv": "graph_send_uv",
    "set_value_with_tensor": "set_value",
    "shape64": "shape",
    "share_data": "assign",
    "slogdet": "slogdeterminant",
    "split_with_num": "split",
    "sync_batch_norm": "batch_norm",
    "topk": "top_k_v2",
    "tril": "tril_triu",
    "triu": "tril_triu",
    "uniform": "uniform_random",
}

_LAYOUT = {"data_format": "data_layout"}
_WINDOW = {"kernel_size": "ksize"}
_AXIS = {"axis": "dim"}

# By legacy type: the legacy names of PIR's operands and attributes.
LEGACY_NAMES: dict[str, dict[str, str]] = {
    **{f"reduce_{name}": _AXIS for name in _REDUCTIONS},
    **{f"{name}_v2": _LAYOUT for name in _RESIZES},
    **dict.fromkeys(("batch_norm", "group_norm"), _LAYOUT),
    **dict.fromkeys(("pool2d", "pool3d"), _WINDOW),
    **dict.fromkeys(("max_pool2d_with_index", "max_pool3d_with_index"), _WINDOW),
    **dict.fromkeys(("cross", "frobenius_norm", "index_select", "repeat_interleave"), _AXIS),
    "dropout": {"p": "dropout_prob", "mode": "dropout_implementation"},
    "increment": {"value": "step"},
    "leaky_relu": {"negative_slope": "alpha"},
    "matmul_v2": {"transpose_x": "trans_x", "transpose_y": "trans_y"},
    "mish": {"lambda": "threshold"},
    "mv": {"y": "vec"},
    "nms": {"threshold": "iou_threshold"},
    "pad3d": {"pad_value": "value"},
    "pow": {"y": "factor"},
    "softshrink": {"threshold": "lambda"},
    "transpose2": {"perm": "axis"},
    "unpool": {"padding": "paddings"},
}
