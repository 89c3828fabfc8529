"""What the node tests leave out: earlier opsets, dynamic shapes, and rare mixes of attributes."""

import itertools

import numpy as np
import pytest

import oarlock
from frontends.onnx.models import assert_agrees, assert_gives, load, noise, parse, runtime_results
from oarlock.errors import ModelError, UnsupportedError

IMAGE = "(float[n,c,h,w] x) => (float[a,b,d,e] y)"
IMAGES = [{"x": noise(2, 3, *size)} for size in ((7, 10), (8, 5), (6, 6))]


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (7, "y = Softmax<axis=1>(x)"),
        (11, "y = LogSoftmax<axis=-2>(x)"),
        (11, "y = Hardmax<axis=2>(x)"),
        (7, "y = Clip<min=-0.5>(x)"),
        (7, 'y = Pad<pads=[0,0,1,2,0,0,2,1], mode="reflect">(x)'),
        (7, "y = Pad<pads=[0,1,-1,0,0,0,2,-2], value=3.0>(x)"),
        (7, "y = Slice<starts=[1,-4], ends=[100,-1], axes=[2,3]>(x)"),
        (7, "y, i = TopK<k=2, axis=2>(x)"),
        (11, "y, z = Split<axis=1, split=[1,2]>(x)"),
        (11, "u = Unsqueeze<axes=[-1,0]>(x) y = Squeeze<axes=[0,5]>(u)"),
        (7, "y = ReduceSum<axes=[1,3]>(x)"),
        (7, "y = ReduceLogSumExp<axes=[2]>(x)"),
        (7, 'y = Upsample<scales=[1.0,1.0,2.0,1.5], mode="nearest">(x)'),
        (7, 'y = Upsample<scales=[1.0,1.0,2.0,1.5], mode="linear">(x)'),
        (10, "s = Constant<value=float[4]{1,1,0.6,0.5}>() y = Resize(x, s)"),
        (7, "y, mask = Dropout<ratio=0.3>(x)"),
        (7, "y = LRN<size=3, alpha=0.5>(x)"),
        (7, "y = LpNormalization<p=1, axis=1>(x)"),
    ],
)
def test_earlier_opsets(opset, nodes):
    assert_agrees(parse(f"{IMAGE} {{ {nodes} }}", opset), *IMAGES[:2])


@pytest.mark.parametrize("op", ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1,"])
@pytest.mark.parametrize(
    "geometry",
    [
        "kernel_shape=[3,2], strides=[2,2], ceil_mode=1",
        "kernel_shape=[2,3], strides=[3,2], pads=[1,1,1,1], ceil_mode=1",
        "kernel_shape=[3,3], strides=[2,1], pads=[0,2,1,0]",
        'kernel_shape=[3,2], strides=[2,2], auto_pad="SAME_UPPER"',
        'kernel_shape=[3,2], strides=[2,1], auto_pad="SAME_LOWER"',
        "kernel_shape=[2,2], dilations=[2,3], pads=[1,0,0,1]",
    ],
)
def test_pooling(op, geometry):
    assert_agrees(parse(f"{IMAGE} {{ y = {op}{geometry}>(x) }}", 19), *IMAGES)


def test_the_places_of_maxima_count_through_the_whole_tensor():
    graph = "(float[n,c,h,w] x) => (float[a,b,d,e] y, int64[a,b,d,e] i) {{ y, i = {}(x) }}"
    for order in (0, 1):
        pool = f"MaxPool<kernel_shape=[3,2], strides=[2,2], pads=[1,1,1,0], storage_order={order}>"
        assert_agrees(parse(graph.format(pool)), *IMAGES)


@pytest.mark.parametrize(
    "op",
    [
        'Conv<auto_pad="SAME_LOWER", strides=[2,3]>',
        'Conv<auto_pad="SAME_UPPER", strides=[2,3]>',
        'Conv<auto_pad="VALID", dilations=[2,1]>',
        'ConvTranspose<auto_pad="SAME_LOWER", strides=[2,1]>',
        'ConvTranspose<auto_pad="SAME_UPPER", strides=[2,1]>',
        "ConvTranspose<strides=[2,3], pads=[1,0,0,1], output_padding=[1,2]>",
    ],
)
def test_convolutions(op):
    model = parse(f"{IMAGE} {{ y = {op}(x, w, b) }}", w=noise(3, 3, 3, 2), b=noise(3))
    assert_agrees(model, *IMAGES)


MAPPINGS = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
ROUNDINGS = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
MODES = ['mode="linear"', 'mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1']
MODES += [f'nearest_mode="{rounding}"' for rounding in ROUNDINGS]


@pytest.mark.parametrize(
    ("mapping", "rounding", "size", "count", "place", "picked"),
    [
        ("half_pixel", "round_prefer_floor", 14, 19, 9, 6),  # 9.5 * 14 / 19 - 0.5 = 6.5
        ("half_pixel", "round_prefer_ceil", 20, 6, 4, 15),  # 4.5 * 20 / 6 - 0.5 = 14.5
        ("asymmetric", "round_prefer_floor", 11, 26, 13, 5),  # 13 * 11 / 26 = 5.5
        ("asymmetric", "round_prefer_ceil", 7, 2, 1, 4),  # 7 / 2 = 3.5
        ("half_pixel_symmetric", "ceil", 11, 29, 14, 5),  # 14.5 * 11 / 29 - 0.5 = 5
    ],
)
def test_nearest_resizing_at_a_tie(mapping, rounding, size, count, place, picked):
    """ONNX Runtime 1.32 picks the same, though float32 puts these places beside the tie."""
    op = f'Resize<coordinate_transformation_mode="{mapping}", nearest_mode="{rounding}">'
    model = parse(
        f"""(float[1,1,1,w] x) => (float[1,1,1,1] y) {{
            resized = {op}(x, "", "", sizes)
            y = Gather<axis=3>(resized, place)
        }}""",
        opset=19,
        sizes=np.array([1, 1, 1, count]),
        place=np.array([place]),
    )
    x = np.arange(size, dtype="float32").reshape(1, 1, 1, size)
    assert_gives(model, {"x": x}, [[[[[picked]]]]])


@pytest.mark.parametrize(("mapping", "mode"), list(itertools.product(MAPPINGS, MODES)))
def test_resizing(mapping, mode):
    op = f'Resize<coordinate_transformation_mode="{mapping}", {mode}>'
    scales = np.array([1, 1, 1.75, 0.8], "float32")
    assert_agrees(parse(f'{IMAGE} {{ y = {op}(x, "", s) }}', s=scales), *IMAGES[:2])
    sized = parse(
        f"""(float[n,c,h,w] x, int64[2] size) => (float[a,b,d,e] y) {{
            all = Shape<end=2>(x)
            sizes = Concat<axis=0>(all, size)
            y = {op}(x, "", "", sizes)
        }}"""
    )
    assert_agrees(sized, IMAGES[0] | {"size": np.array([14, 4])})


def test_resizing_other_axes_than_an_image_has():
    scales = np.array([1, 2, 3, 1], "float32")
    model = parse(f'{IMAGE} {{ y = Resize<mode="linear">(x, "", s) }}', s=scales)
    assert_agrees(model, IMAGES[0])


def test_a_slice_backwards_from_before_the_start_takes_the_first_element():
    bounds = {"a": [-99], "b": [-200], "axes": [0], "steps": [-1]}
    model = parse("(float[n] x) => (float[m] y) { y = Slice(x, a, b, axes, steps) }", **bounds)
    assert_agrees(model, {"x": noise(4)})


def test_a_mask_of_any_rank_selects():
    graph = "(float[n,k] x) => (float[m] y) { low = Less(x, zero) y = Compress(x, low) }"
    assert_agrees(parse(graph, zero=np.float32(0)), {"x": noise(3, 4)})


def test_index_tuples_of_a_length_that_the_run_tells():
    model = parse(
        """(float[n,k] x, int64[m,d] at) => (float[n,k] y) {
            old = GatherND(x, at) new = Neg(old) y = ScatterND(x, at, new)
        }"""
    )
    for at in ([[2], [0]], [[2, 1], [0, 3]]):
        inputs = {"x": noise(3, 4), "at": np.array(at)}
        assert_gives(model, inputs, runtime_results(model, inputs))


def test_suppression_by_class_and_image():
    random = np.random.default_rng(0)
    boxes = random.integers(0, 6, (2, 40, 4)).astype("float32")  # many are flipped or empty
    inputs = {"boxes": boxes, "scores": random.random((2, 3, 40), "float32")}
    for most, centered in (3, 0), (100, 0), (5, 1):
        model = parse(
            f"""(float[n,k,4] boxes, float[n,c,k] scores) => (int64[m,3] y) {{
                y = NonMaxSuppression<center_point_box={centered}>(boxes, scores, most, iou, least)
            }}""",
            most=[most],
            iou=np.array([0.31], "float32"),
            least=np.array([0.2], "float32"),
        )
        assert_agrees(model, inputs)


def test_pooling_over_boxes():
    rois = np.array([[0, 1, 1, 12, 9], [1, 4, 0, 18, 13]], "float32")
    nodes = "y = MaxRoiPool<pooled_shape=[2,3], spatial_scale=0.5>(x, rois)"
    assert_agrees(parse(f"{IMAGE} {{ {nodes} }}", rois=rois), IMAGES[0])
    nodes = "y = RoiAlign<output_height=2, output_width=3, spatial_scale=0.5>(x, rois, images)"
    assert_agrees(parse(f"{IMAGE} {{ {nodes} }}", 10, rois=rois[:, 1:], images=[1, 0]), IMAGES[0])


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("LSTM", ""),
        ("LSTM", ", clip=0.4"),
        ("LSTM", ", input_forget=1"),
        ("GRU", ""),
        ("GRU", ", linear_before_reset=1"),
        ("GRU", ", linear_before_reset=1, clip=0.5"),
        ("GRU", ', activations=["HardSigmoid","Softsign","Sigmoid","Tanh"]'),
        ("RNN", ', activations=["Relu","Tanh"]'),
        (
            "RNN",
            ', activations=["LeakyRelu","Affine"], activation_alpha=[0.1,0.5],'
            " activation_beta=[0.0]",
        ),
    ],
)
def test_recurrent_layers_over_sequences_of_several_lengths(op, options):
    width = 4 * {"LSTM": 4, "GRU": 3, "RNN": 1}[op]
    shapes = {"w": (2, width, 3), "r": (2, width, 4), "b": (2, 2 * width), "h0": (2, 3, 4)}
    shapes |= {"c0": (2, 3, 4), "p": (2, 12)} if op == "LSTM" else {}
    weights = {name: noise(*shape, seed=n) / 2 for n, (name, shape) in enumerate(shapes.items())}
    model = parse(
        f"""(float[t,n,3] x, int32[n] lengths) => (float[t,2,n,4] y, float[2,n,4] h) {{
            y, h = {op}<hidden_size=4, direction="bidirectional"{options}>(
                x, w, r, b, lengths, h0{", c0, p" * (op == "LSTM")}
            )
        }}""",
        **weights,
    )
    assert_agrees(model, {"x": noise(5, 3, 3), "lengths": np.array([5, 2, 3], "int32")})


def test_random_ops_have_their_distributions():
    model = load(
        """(float[n] x, float[1,3] logits) => (float[k] u, float[n] g, bool[n] b, int32[1,k] m) {
            u = RandomUniform<shape=[20000], low=2.0, high=4.0, seed=1.0>()
            g = RandomNormalLike<mean=5.0, scale=3.0, seed=2.0>(x)
            b = Bernoulli<dtype=9, seed=0.0>(x)
            m = Multinomial<sample_size=20000, seed=4.0>(logits)
        }"""
    )
    inputs = {"x": np.full(20000, 0.3), "logits": np.log([[0.2, 0.7, 0.1]])}
    uniform, normal, coins, classes = model.run(inputs)
    found = [uniform.min(), uniform.max(), normal.mean(), normal.std()]
    np.testing.assert_allclose(found, [2, 4, 5, 3], atol=0.08)
    shares = [coins.mean(), *np.bincount(classes[0]) / 20000]
    np.testing.assert_allclose(shares, [0.3, 0.2, 0.7, 0.1], atol=0.015)
    assert np.array_equal(model.run(inputs)[2], coins)


def test_float16_files_compute_in_float32_but_their_casts_round():
    model = parse(
        """(float16[n,2] x, float[n] z) => (float16[n,1] y, float[n] rounded) {
            sums = MatMul(x, ones)
            y = Div(sums, four)
            half = Cast<to=10>(z)
            rounded = Cast<to=1>(half)
        }""",
        ones=np.ones((2, 1), "float16"),
        four=np.float16(4),
    )
    inputs = {"x": np.full((2, 2), 60000, "float16"), "z": np.array([2049, 1e6], "float32")}
    assert_gives(model, inputs, [[[30000]] * 2, [2048, np.inf]], tolerance=0)
    assert oarlock.load(model.SerializeToString()).run(inputs)[0].dtype == np.float16


@pytest.mark.parametrize(
    ("opset", "nodes", "kind", "words"),
    [
        (
            17,
            "a = StringConcat(x, x) b = StringConcat(a, a) y = my.Thing(b)",
            UnsupportedError,
            r"StringConcat \(2\), my.Thing \(1\)",
        ),
        (17, "y = Relu<slope=1.0>(x)", UnsupportedError, "no attribute slope"),
        (17, 'y = Pad<mode="mirror">(x, pads)', UnsupportedError, "mode='mirror'"),
        (23, "y = QuantizeLinear<precision=10>(x, x)", UnsupportedError, "precision=10"),
        (17, "y = Cast<to=8>(x)", UnsupportedError, "element type string"),
        (6, "y = Add(x, x)", UnsupportedError, "opset 6"),
        (99, "y = Relu(x)", UnsupportedError, "opset 99"),
        (17, "y = Gelu(x)", ModelError, "opset 17 has no such op"),
        (17, "y = Softmax<axis=1.0>(x)", ModelError, "axis must be of type INT"),
        (17, "y = Concat(x, x)", ModelError, "axis is missing"),
        (17, "y = Relu(x, x)", ModelError, "2 inputs"),
        (17, "y = Relu(z)", ModelError, "z is read before"),
        (17, "y = Relu(z) z = Relu(y)", ModelError, "cycle"),
        (17, "y = Relu(x) y = Neg(x)", ModelError, "written twice"),
        (17, "y = Shape(x)", ModelError, "declared as float32, but is int64"),
    ],
)
def test_refusals_name_their_cause(opset, nodes, kind, words):
    with pytest.raises(kind, match=words):
        load(f"{IMAGE} {{ {nodes} }}", opset, pads=[0] * 8)


def test_nodes_may_come_in_any_order():
    model = parse("(float[n] x) => (float[n] y) { y = Neg(z) z = Relu(x) }")
    assert_gives(model, {"x": np.array([-1, 2], "float32")}, [[0, -2]])
