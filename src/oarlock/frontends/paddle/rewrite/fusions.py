"""Take apart the fusions that Lite hides behind ordinary op names.

A fusion flag that nothing here takes stays on its op, where the driver refuses it.
"""

from __future__ import annotations

from collections.abc import Callable

from oarlock.frontends.paddle.rewrite.op_sequence import OpSequence

FUSED_ELEMENTWISE = {
    f"fusion_elementwise_{name}_activation": f"elementwise_{name}"
    for name in ("add", "sub", "mul", "div", "max", "min")
}
CONVOLUTIONS = (
    "conv2d",
    "depthwise_conv2d",
    "conv2d_transpose",
    "depthwise_conv2d_transpose",
    "sparse_conv2d",
)

# For each activation: its own attributes, and the names under which the fused op keeps them.
_Spellings = dict[str, dict[str, str]]
_PLAIN: _Spellings = {name: {} for name in ("relu", "sigmoid", "tanh", "abs")}
_AFTER_CONV = _PLAIN | {
    "relu6": {"threshold": "fuse_brelu_threshold"},
    "leaky_relu": {"alpha": "leaky_relu_alpha"},
    "hard_swish": {name: f"hard_swish_{name}" for name in ("threshold", "scale", "offset")},
    "hard_sigmoid": {"slope": "slope", "offset": "offset"},
    "swish": {"beta": "swish_scale"},
    "prelu": {"mode": "prelu_mode"},
}
_BY_ALPHA = _PLAIN | {"relu6": {"threshold": "alpha"}, "leaky_relu": {"alpha": "alpha"}}
_AFTER_FC = _BY_ALPHA | {"prelu": {"mode": "prelu_mode"}}
_AFTER_ELEMENTWISE: _Spellings = _PLAIN | {"relu6": {}, "gelu": {}}
_RESIDUALS = ("elementwise_add", "fusion_elementwise_add_activation")


def unfuse(ops: OpSequence) -> None:
    if take_apart := _BY_TYPE.get(ops.head.type):
        take_apart(ops)


def _activate(ops: OpSequence, name: str, spellings: _Spellings, slopes: str = "Alpha") -> None:
    if not name:
        return
    ops.take(f"fuse_{name}", None)  # some are flagged twice
    attrs = {own: ops.take(fused) for own, fused in spellings[name].items()}
    if name == "prelu":
        ops.then(name, attrs, Alpha=ops.take_operand(slopes))
    else:
        ops.then(name, attrs)


def _convolution(ops: OpSequence) -> None:
    if ops.take("with_act", False):
        _activate(ops, ops.take_choice("act_type", _AFTER_CONV), _AFTER_CONV, "Prelu_alpha")
    elif ops.take("fuse_relu", False):  # the only fusion of the first releases
        ops.then("relu")
    if ops.take_choice("scale_activation_type", ["relu6"]):
        ops.then("relu6")
    if residual := ops.take_choice("fuse_elementwise_op_type", _RESIDUALS):
        ops.then("elementwise_add", Y=ops.take_operand("SecondInput"))
        if residual in FUSED_ELEMENTWISE:
            ops.then("relu")


def _fully_connected(ops: OpSequence) -> None:
    head, activation = ops.head, ops.take_choice("activation_type", _AFTER_FC)
    if ops.take("op_type", "") in ("matmul", "matmul_v2"):
        # Only the last axis is multiplied, whatever in_num_col_dims says.
        head.type = "matmul_v2"
        head.inputs |= {"X": ops.take_operand("Input"), "Y": ops.take_operand("W")}
        head.attrs |= {"trans_x": False, "trans_y": False}
        if head.inputs.get("Bias"):
            ops.then("elementwise_add", Y=ops.take_operand("Bias"))
    _activate(ops, activation, _AFTER_FC)


def _by_alpha(ops: OpSequence) -> None:
    _activate(ops, ops.take_choice("activation_type", _BY_ALPHA), _BY_ALPHA)


def _scale(ops: OpSequence) -> None:
    _by_alpha(ops)
    if ops.take("fuse_scaleact", False):
        ops.then("scale", {"scale": ops.take("scale1"), "bias": ops.take("bias1")})


def _scaled_product(ops: OpSequence) -> None:
    if ops.take("fuse_scale", False):
        ops.then("scale", {"scale": ops.take("scale"), "bias": ops.take("bias")})
        _by_alpha(ops)


def _activated_elementwise(ops: OpSequence) -> None:
    ops.head.type = FUSED_ELEMENTWISE[ops.head.type]
    _activate(ops, ops.take_choice("act_type", _AFTER_ELEMENTWISE), _AFTER_ELEMENTWISE)


def _comparison_as_float(ops: OpSequence) -> None:
    if ops.take("fuse_greater_than", False):
        ops.then("cast", {"in_dtype": 0, "out_dtype": 5})


_BY_TYPE: dict[str, Callable[[OpSequence], None]] = {
    **dict.fromkeys(CONVOLUTIONS, _convolution),
    **dict.fromkeys(FUSED_ELEMENTWISE, _activated_elementwise),
    "fc": _fully_connected,
    "scale": _scale,
    "instance_norm": _by_alpha,
    "elementwise_mul": _scaled_product,
    "greater_than": _comparison_as_float,
}
