"""Ops that only Paddle Lite has. Its fused attributes are decomposed in `paddle/rewrite`."""

from __future__ import annotations

from oarlock.core.builder import Builder
from oarlock.core.graph import Value
from oarlock.core.ops.quantize import Dequantize, Quantize
from oarlock.core.ops.reduction import Softmax
from oarlock.core.types import FLOAT32, check_axis
from oarlock.errors import ModelError
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.paddle.driver import lower_block
from oarlock.frontends.paddle.op import PaddleOp
from oarlock.frontends.paddle.registry import lowers
from oarlock.frontends.paddle.rewrite.kernels import kernel_alias
from oarlock.frontends.paddle.scope import Scope

# Float16 is only a speed-up on phones, so it is computed in float32.
_PRECISIONS = {"fp32": "float32", "fp16": "float32", "float": "float32"} | {
    name: name for name in ("bool", "int8", "int32", "int64")
}


@lowers("io_copy", "io_copy_once", "layout", "layout_once", any_rank=True)
def transfer(op: PaddleOp, g: Builder) -> LodValue:
    """A move between devices or storage orders. The dims stay as the model has them."""
    op.choice("process_type", {0: None, 2: None}, 0)  # 1 reads a camera's bytes
    return op.tensor("input", "input_array")


@lowers("calib", "calib_once", "calib_inplace", any_rank=True)
def convert_precision(op: PaddleOp, g: Builder) -> LodValue:
    """Only the kernel's name, such as fp32_to_int8, says what this converts."""
    tensor, alias = op.tensor("input"), kernel_alias(op.operation)
    source, _, target = alias.removeprefix("calib_").partition("_to_")
    if source not in _PRECISIONS or target not in _PRECISIONS:
        raise op.unsupported("kernel", alias)
    x = tensor.value
    if "int8" not in (source, target):
        # Lite brackets whole regions with these, including their integer tensors.
        keeps = _PRECISIONS[source] == _PRECISIONS[target]
        return tensor if keeps else LodValue(g.cast(x, _PRECISIONS[target]), tensor.lod)
    step = g.constant(op.attr("scale"), FLOAT32)
    axis = check_axis(op.attr("axis"), x.rank) if step.rank else None
    if target == "int8":
        return LodValue(g.emit(Quantize(axis, 1, -127, 127, False), x, step), tensor.lod)
    return LodValue(g.emit(Dequantize(axis, 1), x, step), tensor.lod)


@lowers("subgraph", ignores=["inputs", "input_data_names", "output_data_names"])
def accelerator_block(op: PaddleOp, g: Builder) -> dict[str, list[LodValue]]:
    """Ordinary ops, set aside for an accelerator."""
    if len(op.operation.blocks) != 1:
        raise ModelError("expected one block")
    inner = Scope(op.scope.program, op.operation.blocks[0], op.scope)
    lower_block(inner, g)
    results = []
    for name in op.output_names("Outputs"):
        if not isinstance(result := inner.read(name), LodValue):
            raise ModelError(f"its block never writes {name}")
        results.append(result)
    return {"Outputs": results}


@lowers("negative", any_rank=True)
def negative(op: PaddleOp, g: Builder) -> Value:
    return g.apply("neg", op.input("x"))


@lowers("relu_clipped", any_rank=True)
def clipped_relu(op: PaddleOp, g: Builder) -> Value:
    return g.apply("clip", op.input("x"), parameters=(0, op.attr("relu_clipped_coef")))


@lowers("axpy")
def scale_channels_and_add(op: PaddleOp, g: Builder) -> Value:
    x = op.input("x")
    scale = g.reshape(op.input("scale"), [g.dim(x, 0), g.dim(x, 1), *[1] * (x.rank - 2)])
    return g.add(g.mul(x, scale), op.input("bias"))


@lowers("search_fc", "search_seq_fc", ignores=["has_bias", "out_size"])
def rows_through_dense(op: PaddleOp, g: Builder) -> LodValue:
    x = op.tensor("x")
    y, bias = g.matmul(x.value, g.transpose(op.input("w"), [1, 0])), op.optional("b")
    lod = x.lod if op.type == "search_seq_fc" else ()
    return LodValue(y if bias is None else g.add(y, g.flatten(bias)), lod)


@lowers("search_seq_softmax", ignores=["alg"])
def softmax_of_rows(op: PaddleOp, g: Builder) -> LodValue:
    x = op.tensor("x")
    return LodValue(g.emit(Softmax(check_axis(-1, x.value.rank), False), x.value), x.lod)
