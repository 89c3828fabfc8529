"""Convolutions, dense and recurrent layers, norms, activations and resampling."""

from __future__ import annotations

from oarlock.core.types import FLOAT32
from oarlock.writers.pdmodel.draft import Draft, NoLegacyForm
from oarlock.writers.pdmodel.whole import Form, PendingOp, write_into_new

# Paddle 2.6 accepts these attributes, and computes as if they had these values.
_FIXED = {
    "relu6": {"threshold": 6},
    "swish": {"beta": 1},
    "hard_swish": {"threshold": 6, "scale": 6, "offset": 3},
}


def _convolution(op: PendingOp, d: Draft) -> str | None:
    if op.type.endswith("_bias"):
        op.type = "depthwise_conv2d" if "2d" in op.type else "conv3d"
    if not (bias := op.inputs.pop("bias", None)):
        return None
    axis = -1 if op.attrs.get("dataformat") in ("NHWC", "NDHWC") else 1
    return d.op("elementwise_add", {"axis": axis}, X=write_into_new(op, d), Y=d.vector(bias[0]))


def _dense(op: PendingOp, d: Draft) -> str | None:
    """`fc` is what optimizers make of these ops, and not every reader knows it."""
    if op.attrs.get("paddingweights"):
        return None
    attrs = {"x_num_col_dims": op.take("in_num_col_dims", 1)}
    y = d.op("mul", attrs, X=op.operand("input"), Y=op.operand("w"))
    if "bias" in op.inputs:
        axis = attrs["x_num_col_dims"]
        y = d.op("elementwise_add", {"axis": axis}, X=y, Y=d.vector(op.operand("bias")))
    return d.op("relu", X=y) if op.take("activation_type") else y


def _batch_norm(op: PendingOp, d: Draft) -> None:
    measures = op.attrs.get("trainablestatistics") or (op.is_pir and not op.attrs.get("istest"))
    if measures and not op.attrs.get("useglobalstats"):
        raise NoLegacyForm("Paddle 2.6 would update the weights")
    if op.attrs.get("epsilon", 0) > FLOAT32.type(1e-3):
        raise NoLegacyForm("Paddle 2.6 takes no epsilon above 0.001")
    op.type = "batch_norm"
    op.set(is_test=True, trainable_statistics=False)
    op.outputs = {key: names for key, names in op.outputs.items() if key in ("", "y")}
    op.outputs |= {"meanout": op.inputs["mean"], "varianceout": op.inputs["variance"]}


def _activation(op: PendingOp, d: Draft) -> None:
    if any(op.attrs.get(name, value) != value for name, value in _FIXED[op.type].items()):
        raise NoLegacyForm("Paddle 2.6 ignores its attributes")


def _attention(op: PendingOp, d: Draft) -> None:
    raise NoLegacyForm("Paddle 2.6 has it for GPUs only")


def _recurrent(op: PendingOp, d: Draft) -> None:
    op.inputs.pop("dropoutstate", None)
    op.outputs["dropoutstate"] = [d.variable("rnn.dropout_state")]
    if "sequencelength" in op.inputs:
        op.inputs["sequencelength"] = d.sizes(op.inputs["sequencelength"])


def _fused_gru(op: PendingOp, d: Draft) -> None:
    if op.attrs.get("originmode"):
        raise NoLegacyForm("Paddle 2.6 ignores origin_mode")


def _resize(op: PendingOp, d: Draft) -> None:
    if not op.is_pir:
        return
    for slot in ("sizetensor", "outsize"):
        known = [d.contents(name) for name in op.inputs.get(slot, ())]
        sizes = [n for array in known if array is not None for n in array.ravel().tolist()]
        if known and all(array is not None for array in known):
            op.attrs.update(zip(("outw", "outh", "outd"), reversed(sizes)), scale=[])
            op.inputs = {"x": op.inputs["x"]}
        elif known:
            op.inputs[slot] = d.sizes(op.inputs[slot])
    if op.release >= (3, 3) and any(float(FLOAT32.type(n)) != n for n in op.attrs.get("scale", ())):
        _warn(op, d, "takes the scale as float32, so some sizes may come out different by one")
    if scale := op.inputs.pop("scaletensor", None):
        op.dialect, op.inputs["scale"] = (
            "legacy",
            scale,
        )  # It is a slot, though named as the attribute.


def _grid_sample(op: PendingOp, d: Draft) -> None:
    if op.release >= (3, 3) and op.attrs.get("mode") == "nearest":
        _warn(
            op, d, "rounds a place halfway between two pixels away from zero, not to the even one"
        )


def _proposals(op: PendingOp, d: Draft) -> None:
    if op.release < (2,):
        _warn(op, d, "gives one box of zeros for an image that has no usable box")


def _unpool(op: PendingOp, d: Draft) -> None:
    op.set(unpooling_type="max")


def _deformable(op: PendingOp, d: Draft) -> None:
    op.type = "deformable_conv" if "mask" in op.inputs else "deformable_conv_v1"


def _warn(op: PendingOp, d: Draft, difference: str) -> None:
    d.notices[f"unlike the source's release, Paddle 2.6's {op.type} {difference}"] = None


FORMS: dict[str, Form] = {
    "conv2d depthwise_conv2d conv3d conv2d_transpose depthwise_conv2d_transpose "
    "depthwise_conv2d_bias depthwise_conv3d_bias": _convolution,
    "fc": _dense,
    "batch_norm sync_batch_norm": _batch_norm,
    " ".join(_FIXED): _activation,
    "flash_attn memory_efficient_attention fused_softmax_mask "
    "fused_softmax_mask_upper_triangle": _attention,
    "rnn": _recurrent,
    "fusion_gru": _fused_gru,
    "nearest_interp_v2 linear_interp_v2 bilinear_interp_v2 trilinear_interp_v2 "
    "bicubic_interp_v2": _resize,
    "grid_sampler": _grid_sample,
    "generate_proposals": _proposals,
    "unpool unpool3d": _unpool,
    "deformable_conv": _deformable,
}
