"""Take apart the fusions that Lite hides behind ordinary op names.

A fusion flag that nothing here takes stays on its op, where the driver refuses it.
"""

from __future__ import annotations

from collections.abc import Callable

from oarlock.frontends.paddle.rewrite.chain import OpSequence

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


def unfuse(chain: OpSequence) -> None:
    if take_apart := _BY_TYPE.get(chain.head.type):
        take_apart(chain)


def _activate(chain: OpSequence, name: str, spellings: _Spellings, slopes: str = "Alpha") -> None:
    if not name:
        return
    chain.take(f"fuse_{name}", None)  # some are flagged twice
    attrs = {own: chain.take(fused) for own, fused in spellings[name].items()}
    if name == "prelu":
        chain.then(name, attrs, Alpha=chain.take_operand(slopes))
    else:
        chain.then(name, attrs)


def _convolution(chain: OpSequence) -> None:
    if chain.take("with_act", False):
        _activate(chain, chain.take_choice("act_type", _AFTER_CONV), _AFTER_CONV, "Prelu_alpha")
    elif chain.take("fuse_relu", False):  # the only fusion of the first releases
        chain.then("relu")
    if chain.take_choice("scale_activation_type", ["relu6"]):
        chain.then("relu6")
    if residual := chain.take_choice("fuse_elementwise_op_type", _RESIDUALS):
        chain.then("elementwise_add", Y=chain.take_operand("SecondInput"))
        if residual in FUSED_ELEMENTWISE:
            chain.then("relu")


def _fully_connected(chain: OpSequence) -> None:
    head, activation = chain.head, chain.take_choice("activation_type", _AFTER_FC)
    if chain.take("op_type", "") in ("matmul", "matmul_v2"):
        # Only the last axis is multiplied, whatever in_num_col_dims says.
        head.type = "matmul_v2"
        head.inputs |= {"X": chain.take_operand("Input"), "Y": chain.take_operand("W")}
        head.attrs |= {"trans_x": False, "trans_y": False}
        if head.inputs.get("Bias"):
            chain.then("elementwise_add", Y=chain.take_operand("Bias"))
    _activate(chain, activation, _AFTER_FC)


def _by_alpha(chain: OpSequence) -> None:
    _activate(chain, chain.take_choice("activation_type", _BY_ALPHA), _BY_ALPHA)


def _scale(chain: OpSequence) -> None:
    _by_alpha(chain)
    if chain.take("fuse_scaleact", False):
        chain.then("scale", {"scale": chain.take("scale1"), "bias": chain.take("bias1")})


def _scaled_product(chain: OpSequence) -> None:
    if chain.take("fuse_scale", False):
        chain.then("scale", {"scale": chain.take("scale"), "bias": chain.take("bias")})
        _by_alpha(chain)


def _activated_elementwise(chain: OpSequence) -> None:
    chain.head.type = FUSED_ELEMENTWISE[chain.head.type]
    _activate(chain, chain.take_choice("act_type", _AFTER_ELEMENTWISE), _AFTER_ELEMENTWISE)


def _comparison_as_float(chain: OpSequence) -> None:
    if chain.take("fuse_greater_than", False):
        chain.then("cast", {"in_dtype": 0, "out_dtype": 5})


_BY_TYPE: dict[str, Callable[[OpSequence], None]] = {
    **dict.fromkeys(CONVOLUTIONS, _convolution),
    **dict.fromkeys(FUSED_ELEMENTWISE, _activated_elementwise),
    "fc": _fully_connected,
    "scale": _scale,
    "instance_norm": _by_alpha,
    "elementwise_mul": _scaled_product,
    "greater_than": _comparison_as_float,
}
