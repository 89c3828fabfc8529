"""What an exported graph looks like, and which opset it has."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto

from oarlock.core.graph import Value
from oarlock.core.op import Op
from oarlock.core.ops.arange import Range
from oarlock.core.ops.control import If, Loop, Require
from oarlock.core.ops.conv import Conv
from oarlock.core.ops.quantize import Dequantize
from oarlock.core.ops.reduction import CumSum, LayerNorm
from oarlock.core.types import TensorType
from oarlock.errors import InputError, OperandError, UnsupportedError
from oarlock.writers.onnx.signatures import NEWEST_OPSET
from writers.onnx.graphs import agree, all_graphs, export, normal, op_types, run


def test_an_op_without_a_mapper_is_refused_by_name():
    @dataclass(frozen=True)
    class Shimmer(Op):
        def infer(self, x):
            return x

    with pytest.raises(UnsupportedError, match="shimmer has no ONNX form"):
        export(lambda g, x: g.emit(Shimmer(), x), [normal(2)])


def needs_9_and_11(g, x):
    return g.emit(CumSum(0), g.apply("erf", x))


def test_a_low_opset_is_raised_to_the_lowest_that_works():
    exported = agree(needs_9_and_11, normal(4), opset=7)
    assert [(o.domain, o.version) for o in exported.model.opset_import] == [("", 11)]
    assert exported.notices == ("using opset 11 instead of 7: cum_sum needs 11, erf needs 9",)


def test_a_strict_opset_names_every_op_that_needs_more():
    with pytest.raises(UnsupportedError, match="opset 8 is too low: cum_sum needs 11, erf needs 9"):
        export(needs_9_and_11, [normal(4)], opset=8, strict_opset=True)


@pytest.mark.parametrize("opset", [6, NEWEST_OPSET + 1, "13"])
def test_an_unknown_opset_is_refused(opset):
    with pytest.raises(InputError, match="the opset must be from 7"):
        export(needs_9_and_11, [normal(4)], opset=opset)


def encoder(g, x):
    hidden = g.add(g.matmul(x, g.constant(normal(16, 16, seed=1))), g.constant(normal(16, seed=2)))
    normed = g.emit(LayerNorm(1, 1e-5), g.apply("gelu", hidden))
    return g.add(g.mul(normed, g.constant(normal(16, seed=3))), g.constant(normal(16, seed=4)))


@pytest.mark.parametrize("opset", range(9, NEWEST_OPSET + 1))
def test_every_opset_passes_the_checker(opset):
    assert export(encoder, [normal(3, 16)], opset, strict_opset=True).opset == opset


def test_biases_and_scales_join_the_op_before_them():
    exported = agree(encoder, normal(3, 16), opset=20)
    assert op_types(exported) == ["Gemm", "Gelu", "LayerNormalization"]


def test_a_scale_that_varies_by_row_stays_outside_a_layer_norm():
    scale = normal(3, 1, seed=1)
    agree(
        lambda g, x: g.mul(g.emit(LayerNorm(1, 1e-5), x), g.constant(scale)),
        normal(3, 8),
        static=True,
    )


def test_sizes_need_no_casts():
    def build(g, x):
        batch = g.unsqueeze(g.gather(g.cast(g.shape(x), "int32"), g.constant(0)), [0])
        return g.reshape(x, g.concat([batch, g.constant([-1], "int32")], 0))

    assert op_types(agree(build, normal(2, 3, 4))) == ["Shape", "Gather", "Concat", "Reshape"]


def test_a_gated_residual_touches_the_large_tensor_once():
    def build(g, x):
        return g.add(x, g.mul(x, g.reduce("mean", x, [2, 3], keepdims=True)))

    assert op_types(agree(build, normal(2, 3, 4, 5))) == ["GlobalAveragePool", "Add", "Mul"]


def test_integer_weights_leave_float_data_unrounded():
    weight = np.random.default_rng(0).integers(-127, 128, (32, 16)).astype("int8")

    def build(g, x):
        bounds = g.constant(np.linspace(0.5, 1, 16), "float32")
        return g.matmul(x, g.emit(Dequantize(1, 127), g.constant(weight), bounds))

    stored = agree(build, normal(4, 32)).model.graph.initializer
    assert [t.data_type for t in stored if list(t.dims) == [32, 16]] == [TensorProto.INT8]


def test_outputs_may_be_inputs_constants_and_repeats():
    def build(g, x):
        y = g.apply("exp", x)
        return x, g.constant(normal(100)), y, y

    graph = agree(build, normal(3)).model.graph
    assert [port.name for port in graph.output] == ["y0", "y1", "y2", "y3"]
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_param == "x0_dim0"


@pytest.mark.parametrize("bounds", [(0, 0.3, 0.1), (1, 0, -0.1), (0, 0.9, 0.3), (3, 1, 0.5)])
def test_a_float_range_has_paddles_length(bounds):
    agree(lambda g, *given: g.emit(Range(), *given), *np.float32(bounds))


def test_a_failed_check_stops_the_run_with_its_message():
    def build(g, x):
        return g.emit(Require("x must be positive"), x, g.apply("greater", x, 0))

    exported = agree(build, np.float32([1, 2]))
    with pytest.raises(OperandError, match="x must be positive"):
        run(exported, [np.float32([1, -2])])


def looping(g, x, limit):
    """One value seeds two variables; the body returns an outer value, and holds a branch."""
    outer, weight = g.apply("tanh", x), g.constant(normal(12, 12) / 4)
    count = g.constant([0])
    carried = [Value(TensorType(v.dtype, v.type.dims), "state") for v in (count, x, x)]
    with g.region(carried) as body:
        step, a, b = carried
        branches = []
        for make in (lambda: g.apply("tanh", g.matmul(g.add(a, b), weight)), lambda: outer):
            with g.region() as branch:
                branch.outputs = [make()]
            branches.append(branch)
        (chosen,) = g.emit_regions(If(), [g.apply("not_equal", step, 1)], branches, [a.type])
        following = g.add(step, 1)
        body.outputs = [g.apply("less", following, limit), following, chosen, outer]
    operands = [g.apply("less", count, limit), count, x, x]
    return g.emit_regions(Loop(), operands, [body], [v.type for v in carried])


@pytest.mark.parametrize("limit", [0, 1, 4])
def test_loops_and_branches(limit):
    exported = agree(looping, normal(3, 12), np.int64([limit]), opset=11)
    defined = Counter()
    for graph in all_graphs(exported.model.graph):
        defined.update(name for node in graph.node for name in node.output)
        defined.update(item.name for item in (*graph.input, *graph.initializer))
    assert max(defined.values()) == 1


def test_a_branch_that_reads_a_slice_and_its_source_loads_quietly(capfd):
    def build(g, offsets, flag):
        offsets = g.emit(CumSum(0), offsets)
        ends, branches = g.narrow(offsets, 0, 1), []
        for function in ("add", "sub"):
            with g.region() as branch:
                branch.outputs = [g.apply(function, ends, g.reduce("sum", offsets))]
            branches.append(branch)
        return g.emit_regions(If(), [flag], branches, [ends.type])

    exported = agree(build, np.int64([0, 2, 5]), np.array([True]))
    onnxruntime.InferenceSession(exported.model.SerializeToString())
    assert "Implicit input" not in capfd.readouterr().err


def test_float16_reaches_into_loops_and_spares_the_ports():
    graph = agree(looping, normal(3, 12), np.int64([4]), fp16=True, tolerance=5e-3).model.graph
    assert [t.data_type for t in graph.initializer if len(t.dims) == 2] == [TensorProto.FLOAT16]
    assert graph.input[0].type.tensor_type.elem_type == TensorProto.FLOAT
    assert graph.output[1].type.tensor_type.elem_type == TensorProto.FLOAT


def test_float16_spares_what_it_cannot_hold():
    def build(g, x):
        y = g.emit(Conv((1,), ((0, 0),), (1,)), x, g.constant(normal(4, 3, 1)))
        places = g.cast(
            g.emit(Range(), g.constant(0), g.scalar(g.dim(x, 2)), g.constant(1)), x.dtype
        )
        return g.mul(g.apply("relu", y), 1e9), g.sub(g.add(y, places), places)

    arrays = [np.abs(normal(1, 3, 5000))]
    half, full = (run(export(build, arrays, fp16=fp16), arrays) for fp16 in (True, False))
    assert op_types(export(build, arrays, fp16=True))[:4] == ["Cast", "Conv", "Cast", "Shape"]
    np.testing.assert_allclose(half[0], full[0], atol=2e7)
    np.testing.assert_allclose(half[1], full[1], atol=2e-2)
