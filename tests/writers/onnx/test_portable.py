"""The forms that other runtimes need. Most tests run once on ONNX Runtime and once on OpenVINO."""

import numpy as np
import onnx
import pytest

from oarlock.core.graph import Value
from oarlock.core.ops.arange import Range
from oarlock.core.ops.control import If, Loop, Require
from oarlock.core.ops.lists import EmptyList, ListGet, ListJoin, ListLength, ListSet
from oarlock.core.ops.nms import MatrixDecay, Nms
from oarlock.core.ops.pool import AdaptivePool
from oarlock.core.ops.recurrent import Gru, Lstm
from oarlock.core.ops.reduction import TopK
from oarlock.core.ops.slicing import END
from oarlock.core.types import FLOAT32, INT64, TensorType, join
from oarlock.errors import OperandError
from writers.onnx.graphs import agree, all_graphs, normal, op_types, openvino_core, run


def on_openvino(core, exported, arrays):
    model = core.read_model(exported.model.SerializeToString())
    compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return compiled({port.any_name: arrays[int(port.any_name[1:])] for port in compiled.inputs})


@pytest.fixture(params=["onnxruntime", "openvino"])
def portable(request):
    """`agree`, on that runtime."""
    if request.param == "onnxruntime":
        return agree
    core = openvino_core()

    def agree_on_openvino(build, *arrays, **options):
        exported = agree(build, *arrays, **options)
        results = on_openvino(core, exported, arrays).to_tuple()
        for got, wanted in zip(results, run(exported, arrays), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5, strict=True)
        return exported

    return agree_on_openvino


def choice(g, condition, then, otherwise):
    regions = []
    for make in (then, otherwise):
        with g.region() as region:
            region.outputs = [make()]
        regions.append(region)
    kind = join(*(region.outputs[0].type for region in regions))
    return g.emit_regions(If(), [condition], regions, [kind])[0]


def placeholder(g):
    return g.constant(np.zeros((0, 3), FLOAT32))


@pytest.mark.parametrize("flag", [True, False])
def test_paddles_three_branches_become_one(portable, flag):
    def build(g, x, flag):
        yes = choice(g, flag, lambda: g.apply("exp", x), lambda: placeholder(g))
        no = choice(g, g.apply("not", flag), lambda: g.concat([x, x], 0), lambda: placeholder(g))
        return choice(g, flag, lambda: yes, lambda: no)

    exported = portable(build, normal(2, 3), np.array(flag))
    assert sorted(op_types(exported)) == ["Concat", "Exp", "If"]


@pytest.mark.parametrize("flag", [True, False])
def test_branches_stay_apart_where_a_node_must_run_between_them(portable, flag):
    def build(g, x, flag):
        first = choice(g, flag, lambda: g.apply("exp", x), lambda: placeholder(g))
        between = g.apply("neg", first)

        def inner():
            return choice(g, g.reduce("any", g.apply("less", x, 0)), lambda: between, lambda: x)

        return between, choice(g, flag, lambda: g.add(between, 1), inner)

    assert op_types(portable(build, normal(2, 3), np.array(flag))).count("If") == 3


def shrinking(g, x, heights):
    """Member n + 1 is one more than the first `heights[n]` rows of member n."""
    items = g.emit(ListSet(), g.emit(EmptyList(x.dtype, x.type.dims)), x, g.constant(0))
    index, carried = (
        Value(TensorType(INT64, ())),
        Value(TensorType(x.dtype, (None,) * 2, is_list=True)),
    )
    with g.region([index, carried]) as body:
        rows = g.narrow(g.emit(ListGet(), carried, index), 0, 0, g.ints(g.gather(heights, index)))
        following = g.add(index, 1)
        going = g.apply("less", following, g.scalar(g.dim(heights, 0)))
        body.outputs = [going, following, g.emit(ListSet(), carried, g.add(rows, 1), following)]
    first = [g.constant(True), g.constant(0), items]
    return g.emit_regions(Loop(), first, [body], [index.type, carried.type])[1]


@pytest.mark.parametrize("static", [False, True])
def test_a_list_in_a_loop_needs_no_sequence(portable, static):
    def build(g, x, heights):
        items = shrinking(g, x, heights)
        replaced = g.emit(ListSet(), items, g.mul(x, 9), g.constant(2))
        return (
            g.emit(ListJoin(0), items),
            g.emit(ListJoin(0), replaced),
            g.emit(ListLength(), items),
        )

    arrays = np.zeros((3, 2), FLOAT32) + 1, np.int64([2, 2, 1])
    exported = portable(build, *arrays, static=static, opset=11, strict_opset=True)
    joined, replaced, length = run(exported, arrays)
    assert joined[:, 0].tolist() == [1, 1, 1, 2, 2, 3, 3, 4]
    assert replaced[:, 0].tolist() == [1, 1, 1, 2, 2, 9, 9, 9, 4]
    assert length == 4


def listed(g, *members):
    items = g.emit(EmptyList(members[0].dtype, members[0].type.dims))
    for x in members:
        items = g.emit(ListSet(), items, x)
    return items


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis", "stack"),
    [
        ((), 0, True),
        ((2, 3), 0, True),
        ((2, 3), -1, True),
        ((2, 3), 0, False),
        ((2, 3, 2), 1, False),
    ],
)
def test_members_join_along_any_axis(shape, axis, stack, static):
    def build(g, a, b):
        return g.emit(ListJoin(axis, stack), listed(g, a, b, a))

    exported = agree(build, normal(*shape), normal(*shape, seed=1), static=static)
    must_interleave = axis == 1 and not static
    assert ("ConcatFromSequence" in op_types(exported)) == must_interleave


def test_a_list_refuses_what_it_does_not_hold():
    def build(g, a, b, place):
        items = g.emit(ListSet(), listed(g, a), b, g.constant(2))
        return g.emit(ListGet(), items, place)

    exported = agree(build, normal(2), normal(3), np.int64(2))
    for place in (-1, 1, 3):
        with pytest.raises(OperandError):
            run(exported, [normal(2), normal(3), np.array(place)])
    stacked = agree(lambda g, a, b: g.emit(ListJoin(0, True), listed(g, a, b)), *normal(2, 2, 3))
    with pytest.raises(OperandError, match="differ in shape"):
        run(stacked, [normal(2, 3), normal(3, 2)])


def test_a_failed_check_stops_openvino_too():
    def build(g, x):
        return g.emit(Require("x must be positive"), x, g.apply("greater", x, 0))

    core, exported = openvino_core(), agree(build, np.float32([1, 2]))
    assert on_openvino(core, exported, [np.float32([1, 2])])[0].tolist() == [1, 2]
    with pytest.raises(RuntimeError, match="x must be positive"):
        on_openvino(core, exported, [np.float32([1, -2])])


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("kind", ["gru", "lstm", "lstm with its last cell", "peepholes"])
def test_ragged_recurrent_layers(portable, kind, reverse):
    gates = 3 if kind == "gru" else 4

    def build(g, x, offsets, state):
        weights = g.constant(normal(2, 2 * gates, seed=1))
        if kind == "gru":
            return g.emit_all(Gru(reverse), x, offsets, weights, state)
        peepholes = [g.constant(normal(3, 2, seed=2))] if kind == "peepholes" else []
        results = g.emit_all(Lstm(reverse), x, offsets, weights, state, state, *peepholes)
        return [results[0], *results[2 : 4 if "cell" in kind else 3]]

    exported = portable(
        build, normal(8, 2 * gates), np.int64([0, 3, 3, 7, 8]), normal(4, 2, seed=3)
    )
    assert ("Loop" in op_types(exported)) == (kind not in ("gru", "lstm"))
    assert b"reverse" not in exported.model.SerializeToString()


def crowd(images, count):
    random = np.random.default_rng(count)
    corners = random.uniform(0, 20, (images, 1, count, 2))
    boxes = np.concatenate([corners, corners + random.uniform(1, 9, corners.shape)], 3)
    return boxes.astype(FLOAT32), normal(images, 3, count)


@pytest.mark.parametrize("images", [1, 2])
@pytest.mark.parametrize("order", ["score", "class_then_score", "class_then_box"])
def test_nms_of_fixed_sizes_has_fixed_counts(portable, order, images):
    suppress = Nms(0.3, score_threshold=-0.5, candidates=20, survivors=30, order=order)
    exported = portable(lambda g, *x: g.emit_all(suppress, *x), *crowd(images, 40), static=True)
    graph = exported.model.graph
    constants = {tensor.name: tensor.raw_data for tensor in graph.initializer}
    assert "NonZero" not in op_types(exported)
    assert all(node.input[1] in constants for node in graph.node if node.op_type == "TopK")
    (nms,) = (node for node in graph.node if node.op_type == "NonMaxSuppression")
    assert np.frombuffer(constants[nms.input[4]], FLOAT32) == 0


@pytest.mark.parametrize("count", [1, 64, 150])
@pytest.mark.parametrize(("sigma", "pixel_offset"), [(None, False), (2.0, True)])
def test_matrix_nms_across_blocks(portable, count, sigma, pixel_offset):
    decay = MatrixDecay(sigma, pixel_offset, -9.0 if count == 64 else 0.0, None)
    portable(lambda g, *x: g.emit(decay, *x), *crowd(2, count))


@pytest.mark.parametrize("kind", ["avg", "max"])
def test_uneven_pooling_of_fixed_sizes_has_no_boolean_tensor(portable, kind):
    exported = portable(
        lambda g, x: g.emit(AdaptivePool(kind, (4, 2)), x), normal(1, 2, 7, 9), static=True
    )
    tensors = (t for graph in all_graphs(exported.model.graph) for t in graph.initializer)
    assert all(tensor.data_type != tensor.BOOL for tensor in tensors)


def test_a_round_trip_through_integers_has_no_cast(portable):
    def build(g, x):
        return g.cast(g.gather(g.cast(x, "int32"), g.ints([3, 2, 1, 0])), FLOAT32)

    x = np.float32([-2.7, -0.5, 0.9, 428.57])
    exported = portable(build, x, static=True)
    assert run(exported, [x])[0].tolist() == [428, 0, 0, -2]
    assert "Cast" not in op_types(exported)


def test_nan_is_true(portable):
    x = np.float32([0, -0.0, np.nan, -2])
    exported = portable(lambda g, x: g.cast(x, "bool"), x)
    assert run(exported, [x])[0].tolist() == [False, False, True, True]


def at_opset_9(build, *arrays, **options):
    agree(build, *arrays, opset=9, strict_opset=True, **options)


def test_equality_of_floats_at_opset_9():
    x = np.float32([0, -0.0, 1e-9, 0.3, -0.9, np.inf, np.nan])
    at_opset_9(lambda g, x, y: [g.apply(f, x, y) for f in ("equal", "less_equal")], x[:, None], x)
    at_opset_9(lambda g, x, y: [g.apply("log1p", x), g.apply("atan2", x, y)], x[:, None], x)


@pytest.mark.parametrize("largest", [False, True])
def test_sorting_at_opset_9_keeps_the_order_of_ties(largest):
    x = np.float32([[2, 1, np.nan, 2, np.inf, 0, 1]])
    at_opset_9(lambda g, x: g.emit_all(TopK(1, largest), x, g.dim(x, 1)), x, static=True)


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slices_at_opset_9(step):
    def build(g, x, bounds):
        ends = [*(g.gather(bounds, g.ints([n])) for n in range(4)), g.ints([END]), g.ints([-END])]
        return [g.slice(x, [1], start, end, [step]) for start in ends for end in ends]

    at_opset_9(build, normal(2, 5), np.int64([0, 3, -1, -7]))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_dense_lstm_at_opset_9(reverse):
    def build(g, x, state):
        from_zero = [g.constant(0), g.scalar(g.add(g.dim(x, 0), 1)), g.constant(1)]
        offsets = g.mul(g.emit(Range(), *from_zero), g.dim(x, 1))
        weights = g.constant(normal(2, 8, seed=1))
        results = g.emit_all(Lstm(reverse), g.reshape(x, [-1, 8]), offsets, weights, state, state)
        return [results[0], *results[2:]]

    at_opset_9(build, normal(3, 4, 8), normal(3, 2, seed=2))


def test_a_slice_at_opset_10_does_not_claim_its_sources_size():
    def build(g, x):
        last = g.apply("neg", g.narrow(x, 0, -1))
        return g.add(g.apply("exp", g.mul(x, g.reduce("sum", last))), x)

    model = agree(build, normal(4), opset=10, strict_opset=True).model
    (cut,) = (node.output[0] for node in model.graph.node if node.op_type == "Slice")
    inferred = {x.name: x.type for x in onnx.shape_inference.infer_shapes(model).graph.value_info}
    assert "x0_dim0" not in str(inferred.get(cut))
