import pytest

from engines.native.agreement import agree, kernels, noise
from oarlock.core.ops.reduction import Softmax


@pytest.mark.parametrize("depth", [26, 64])
def test_attention_passes_its_scores_on_in_strips(depth):
    def build(g, q, k, v):
        scores = g.emit(Softmax(3), g.matmul(q, g.move_axis(k, 2, 3)))
        return g.matmul(scores, v)

    sample = [noise(1, 3, 300, depth, seed=seed) / 2 for seed in range(3)]
    assert "matmul > softmax > matmul" in kernels(agree(build, sample), sample)


@pytest.mark.parametrize("depth", [16, 48, 20])
def test_one_query_meets_its_keys_where_they_lie(depth, every_vector_shape, guard_pages):
    def build(g, q, k, mask):
        return g.add(g.matmul(q, g.move_axis(k, 2, 3)), mask)

    def sample(keys, queries=1, heads=3):
        return [noise(2, 3, queries, depth), noise(2, heads, keys, depth), noise(2, 1, 1, keys)]

    samples = sample(37), sample(1), sample(8), sample(5, queries=2), sample(19, heads=1)
    engine = agree(build, *samples, threads=2)
    assert depth == 20 or kernels(engine, sample(37)) == ["matmul"]
