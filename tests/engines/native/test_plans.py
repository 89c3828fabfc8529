"""Chains, bands and replayed traces change how a run is laid out, and never its result."""

import operator
import random

import numpy as np
import pytest

from engines.native.agreement import agree, conv, kernels, native, noise
from oarlock.core.ops.conv import Conv, ConvTranspose
from oarlock.core.ops.indexing import NonZero
from oarlock.core.ops.pool import Pool
from oarlock.core.ops.resize import Resize
from oarlock.core.ops.slicing import END
from oarlock.core.types import FLOAT32, TensorType
from oarlock.engines.native.base.host import current_target
from oarlock.engines.native.base.sizes import Trace, larger, peek, pin, smaller, softly_less
from oarlock.engines.native.kernels import winograd
from oarlock.engines.native.preparation import compile_runtime
from oarlock.engines.native.runtime.entries import Entries
from oarlock.engines.native.runtime.replay import Replay
from oarlock.engines.native.selection import layers
from oarlock.errors import LimitError, OperandError
from properties.budgets import SMALL_BUDGETS

LAYERS = {
    "depthwise": lambda g, x: conv(g, x, 16, 16, 3, groups=16),
    "wide depthwise": lambda g, x: conv(g, x, 16, 16, 5, 2, groups=16),
    "pointwise": lambda g, x: g.apply("hard_swish", conv(g, x, 16, 16)),
    "skipping": lambda g, x: conv(g, x, 16, 16, 1, 2),
    "strided": lambda g, x: conv(g, x, 16, 16, 3, 2),
    "winograd": lambda g, x: g.apply("relu", conv(g, x, 16, 16, 3)),
    "max pool": lambda g, x: g.emit(Pool("max", (3, 3), (2, 2), ((1, 1), (1, 1)), True), x),
    "average": lambda g, x: g.emit(Pool("avg", (2, 2), (1, 1), None), x),
    "enlarge": lambda g, x: g.emit(Resize("nearest", "asymmetric"), x, g.constant([2, 2], "f")),
    "transposed": lambda g, x: g.emit(
        ConvTranspose((2, 2), ((0, 0), (0, 0)), (1, 1), (0, 0)),
        x,
        g.constant(noise(16, 16, 2, 2) / 4),
    ),
}


def stack(*names):
    def build(g, x):
        x = conv(g, x, 3, 16, 3)
        for name in names:
            x = LAYERS[name](g, x)
        return x

    return build


@pytest.fixture
def small_bands(set_budgets):
    set_budgets(large_bytes=1024, band_strip_bytes=1)


@pytest.mark.parametrize("seed", range(24))
def test_random_bands_agree(seed, small_bands, guard_pages):
    draw = random.Random(seed)
    build = stack(*draw.choices(list(LAYERS), k=draw.randint(1, 4)))
    shapes = [
        (draw.choice([1, 1, 2]), 3, draw.randint(40, 130), draw.randint(9, 50)) for _ in "abcd"
    ]
    agree(build, *([noise(*shape)] for shape in shapes), threads=draw.randint(1, 3))


def test_layers_with_windows_share_a_step(small_bands):
    x = [noise(1, 3, 128, 40)]
    engine = agree(stack("depthwise", "pointwise", "winograd"), x)
    assert kernels(engine, x)[0] == (
        "pad > conv > depthwise > pointwise > winograd in > winograd > winograd out"
    )


def test_threads_do_not_change_a_bit(small_bands):
    build, x = stack("wide depthwise", "pointwise", "winograd"), [noise(1, 3, 200, 64)]
    one, three = (native(build, x, threads).run(x)[0] for threads in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize(
    ("lines", "threads", "is_chained"), [(3, 1, True), (3, 2, False), (4, 2, True), (4, 3, False)]
)
def test_few_long_lines_leave_no_thread_idle(lines, threads, is_chained, guard_pages):
    def build(g, x):
        return conv(g, conv(g, x, 64, 64, 3, groups=64), 64, 512)

    x = [noise(1, 64, lines, 200)]
    steps = kernels(agree(build, x, threads=threads), x)
    assert any("depthwise > pointwise" in step for step in steps) == is_chained


@pytest.mark.parametrize("threads", [2, 3])
@pytest.mark.parametrize("lines", [5, 7, 18])
def test_tasks_of_unequal_sizes_keep_their_parts_apart(lines, threads, set_budgets, guard_pages):
    set_budgets(min_task_cycles=1)
    build = stack("depthwise", "pointwise", "pointwise")
    agree(build, *([noise(1, 3, lines + more, 37)] for more in range(4)), threads=threads)


def pyramid(g, x):
    fine = conv(g, x, 3, 16, 3, 2)
    coarse = LAYERS["winograd"](g, LAYERS["strided"](g, fine))
    joined = g.concat([g.add(LAYERS["enlarge"](g, coarse), fine), fine], 1)
    # The new shape is worked out from the old one, as exported models do it.
    return g.reshape(joined, [g.dim(x, 0), 32, g.mul(g.dim(joined, 2), g.dim(joined, 3))])


def test_most_new_sizes_replay_a_trace(plannings):
    sizes = [(height, width) for height in range(40, 60, 4) for width in range(40, 64, 4)]
    agree(pyramid, *([noise(1, 3, *size)] for size in sizes), threads=2)
    assert len(plannings) <= len(sizes) // 5


def test_a_replay_still_refuses_what_does_not_fit(monkeypatch):
    engine = agree(pyramid, *([noise(1, 3, size, size)] for size in (40, 44, 48)))
    with pytest.raises(OperandError, match="do not broadcast"):
        engine.run([noise(1, 3, 42, 44)])
    with pytest.raises(OperandError, match="expected 3 input channels"):
        engine.run([noise(1, 4, 44, 44)])
    monkeypatch.setenv("OARLOCK_MAX_MEMORY_BYTES", "1000")
    with pytest.raises(LimitError, match="OARLOCK_MAX_MEMORY_BYTES"):
        engine.run([noise(1, 3, 52, 44)])


def replayed(trace, sizes, inputs):
    """The number of soft guards missed and the sizes' values, or else the reason for failing."""
    isa, replay = current_target().isa, Replay.of(trace, sizes)
    function = Entries(compile_runtime(isa), isa).replay
    misses, registers = replay.run(function, inputs)
    if misses < 0:
        return replay.why_not(function, inputs)
    return misses, registers[replay.wanted].tolist()


ARITHMETIC = [operator.add, operator.sub, operator.mul, larger, smaller]
ARITHMETIC += [lambda a, b: a // (b % 5 + 1), lambda a, b: a if a < b else -b]


@pytest.mark.parametrize("seed", range(20))
def test_a_replay_gives_the_same_numbers_or_none(seed):
    def calculate(numbers):
        draw, numbers = random.Random(seed), list(numbers)
        for _ in range(8):
            other = draw.choice([*numbers, 7])
            numbers.append(draw.choice(ARITHMETIC)(numbers[-1], other))
        return numbers[-1]

    trace = Trace([5, 11])
    result = calculate(trace.inputs())
    assert replayed(trace, [result], [5, 11]) == (0, [calculate([5, 11])])
    for inputs in np.random.default_rng(seed).integers(-9, 30, (40, 2)).tolist():
        if not isinstance(outcome := replayed(trace, [result], inputs), str):
            assert outcome == (0, [calculate(inputs)])


@pytest.mark.parametrize("use", [hash, int, float, range, lambda n: n * 0.5, lambda n: n == 3.0])
def test_a_traced_size_does_not_pass_for_a_number(use):
    trace = Trace([3])
    with pytest.raises(TypeError):
        use(trace.inputs()[0])
    assert trace.instructions == []


def test_a_pin_ties_a_trace_to_one_size_and_a_peek_does_not():
    trace = Trace([3, 4])
    trace.subject = "conv"
    first, second = trace.inputs()
    assert (pin(first, "a table"), peek(second)) == (3, 4)
    assert replayed(trace, [first, second], [3, 9]) == (0, [3, 9])
    reason = "at conv, for a table, 2 == 3 is false, where the trace had 3 == 3"
    assert replayed(trace, [], [2, 4]) == reason


def test_soft_guards_are_counted_and_a_failed_attempt_leaves_no_guard():
    trace = Trace([3])
    (size,) = trace.inputs()
    assert (softly_less(size, 5), softly_less(size, 9), softly_less(size, 2)) == (True, True, False)
    assert not trace.attempt(lambda: size % 2 == 0)
    assert trace.attempt(lambda: size < 100)
    misses = [replayed(trace, [], [n])[0] for n in (1, 4, 6, 50)]
    assert misses == [1, 0, 1, 2]
    assert "100 < 100 is false" in replayed(trace, [], [100])


def test_a_replay_that_would_overflow_fails():
    trace = Trace([3])
    (size,) = trace.inputs()
    assert size < 2**70
    assert replayed(trace, [size * size * size], [2**10]) == (0, [2**30])
    assert "overflow" in replayed(trace, [size * size * size], [2**40])


def wide_layers(g, x):
    """Few rows share the weights' panels among threads, and many are cut into strips."""
    return g.apply(
        "tanh", g.matmul(g.matmul(x, g.constant(noise(64, 2048))), g.constant(noise(2048, 64)))
    )


@pytest.mark.usefixtures("guard_pages")
@pytest.mark.parametrize("traced", [3, 700])
def test_a_choice_of_speed_needs_no_planning_and_changes_no_bit(traced, plannings):
    engine = native(wide_layers, [noise(2, 64)], threads=2)
    for rows in (2, traced):
        engine.run([noise(rows, 64)])
    results = {rows: engine.run([noise(rows, 64)])[0] for rows in (4, 60, 300, 900)}
    assert len(plannings) == 2
    for rows, result in results.items():
        fresh = native(wide_layers, [noise(rows, 64)], threads=2)
        np.testing.assert_array_equal(result, fresh.run([noise(rows, 64)])[0])


def test_a_size_that_comes_often_gets_a_tuned_plan():
    engine = native(wide_layers, [noise(2, 64)], threads=2)
    for rows in (2, 3, *[900] * 10):
        engine.run([noise(rows, 64)])
    assert [each.reason for each in engine.plannings()[2:]] == [
        "its speed was tuned for other sizes"
    ]


def test_a_shared_weight_is_packed_once(monkeypatch):
    packed, pack = [], layers.pack
    monkeypatch.setattr(layers, "pack", lambda *given: packed.append(1) or pack(*given))

    def build(g, x):
        shared, other = (g.constant(noise(9, 9, seed=seed)) for seed in (1, 2))
        for weight in (shared, shared, other, shared):
            x = g.apply("tanh", g.matmul(x, weight))
        return x

    agree(build, [noise(5, 9)])
    assert len(packed) == 2


@pytest.mark.usefixtures("every_vector_shape", "guard_pages")
@pytest.mark.parametrize(("limit", "side"), [(10**6, 4), (0, 2)])
def test_both_of_winograds_forms(limit, side, set_budgets, monkeypatch):
    set_budgets(winograd_large_tile_weights=limit)
    places, pack = [], winograd.pack
    monkeypatch.setattr(winograd, "pack", lambda m, *rest: places.append(len(m)) or pack(m, *rest))
    samples = ([noise(2, 17, *size)] for size in [(9, 11), (1, 1), (4, 8)])
    agree(lambda g, x: conv(g, x, 17, 21, 3), *samples, threads=2)
    assert places == [(side + 2) ** 2]


@pytest.mark.usefixtures("every_vector_shape", "guard_pages")
@pytest.mark.parametrize("cached", [0, 10**9], ids=["shared panels", "strips"])
@pytest.mark.parametrize(
    ("channels", "window", "groups"),
    [
        (67, (1, 1), 1),
        (128, (1, 1), 2),
        (9, (5, 5), 1),
        (32, (1, 3), 1),
        (30, (1, 3), 1),
        (64, (1, 3), 2),
    ],
)
def test_blocks_of_the_depth_change_no_bit(channels, window, groups, cached, set_budgets):
    op = Conv((1, 1), tuple((taps // 2,) * 2 for taps in window), (1, 1), groups)
    weight, x = noise(200, channels // groups, *window), [noise(1, channels, 5, 7)]

    def run(deep):
        set_budgets(deep_bytes=deep, depth_block_bytes=6000, cached_weight_bytes=cached)
        return agree(lambda g, x: g.emit(op, x, g.constant(weight, "f")), x, threads=2).run(x)[0]

    np.testing.assert_array_equal(run(deep=0), run(deep=10**9))


def test_a_planning_says_why_it_was_needed():
    def build(g, x):
        return g.emit(Resize("nearest", "asymmetric"), x, g.constant([1.5, 1.5], "float64"))

    sizes = [(2, 8), (3, 8), (3, 10)]
    engine = agree(build, *([noise(batch, 8, side, side)] for batch, side in sizes))
    first, second, third = engine.plannings()
    assert (first.reason, second.reason) == ("it is the first", "nothing has been traced yet")
    assert third.shapes == ((3, 8, 10, 10),)
    assert "a fractional scale in float64, 10 == 8 is false" in third.reason


@pytest.mark.parametrize("variable", ["OARLOCK_MAX_MEMORY_BYTES", "OARLOCK_MAX_TENSOR_BYTES"])
@pytest.mark.parametrize("earlier", [0, 1, 3])
def test_a_limit_has_its_own_message_however_many_runs_came_before(monkeypatch, variable, earlier):
    monkeypatch.setenv(variable, "1000000")
    engine = native(pyramid, [noise(1, 3, 40, 40)])
    for size in (40, 44, 48)[:earlier]:
        engine.run([noise(1, 3, size, size)])
    with pytest.raises(LimitError, match=f"bytes is past the limit of 1,000,000.*{variable}"):
        engine.run([noise(1, 3, 400, 400)])


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_a_slice_of_a_size_that_varies_is_traced(step, plannings):
    def build(g, x):
        return g.apply(
            "relu", g.slice(x, [0], [1 if step > 0 else -2], [END * np.sign(step)], [step])
        )

    agree(build, *([noise(rows, 8)] for rows in range(10, 30)))
    assert len(plannings) <= 3


@pytest.mark.parametrize("seed", range(12))
def test_a_trace_gives_a_fresh_plans_bits_down_to_sizes_of_one(seed, set_budgets, guard_pages):
    set_budgets(**SMALL_BUDGETS)
    draw = random.Random(seed)
    build = stack(*draw.choices(list(LAYERS), k=3))
    shapes = [
        (2, 3, 37, 29),
        (3, 3, 41, 45),
        (1, 3, 1, 1),
        (2, 3, 1, 64),
        (1, 3, 90, 1),
        (1, 3, 8, 8),
    ]
    engine = native(build, [noise(*shapes[0])], threads=2)
    for x in ([noise(*shape)] for shape in shapes):
        np.testing.assert_array_equal(engine.run(x)[0], native(build, x, threads=2).run(x)[0])


@pytest.mark.parametrize("scale", [0.5, 0.1, 0.7, 1 / 3, 1 / 300, 1.1, 2.3, 0.99999994, 7.7])
def test_a_scaled_size_is_float32s_product_rounded_down(scale):
    target, sizes = TensorType.of(np.float32([scale])), [*range(300, 3000), 2**21 - 7, 2**24 + 1]
    resize = Resize("nearest", "asymmetric")
    got = [resize.infer(TensorType(FLOAT32, (1, 1, n)), target).shape[2] for n in sizes]
    assert got == (np.float32(sizes) * np.float32(scale)).astype(int).tolist()


def test_a_fractional_scale_and_a_mask_from_sizes_need_no_planning():
    def build(g, x):
        small = g.emit(Resize("linear", "half_pixel"), x, g.constant([0.25, 1 / 3], "f"))
        mask = g.narrow(g.constant(np.arange(99) % 3 > 0), 0, 0, g.dim(small, 3))
        return g.gather(small, g.flatten(g.emit(NonZero(), mask)), 3)

    def plannings(count):
        inputs = ([noise(1, 16, 40 + 4 * n, 60 + 9 * n)] for n in range(count))
        return len(agree(build, *inputs).plannings())

    assert plannings(9) == plannings(3)
