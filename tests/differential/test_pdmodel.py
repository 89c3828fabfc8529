"""Every recording again, written as .pdmodel and read back.

`tools/runtimes/check_pdmodel.py` runs the same files on real Paddle 2.6.
"""

import io

import pytest

import oarlock
from differential.replay import recordings, replay
from oarlock.errors import UnsupportedError
from oarlock.model.model import program_of
from oarlock.model.ports import fixed_shapes
from oarlock.writers.pdmodel.encode import program_bytes, write_weights
from oarlock.writers.pdmodel.translate import translate

# Each has an op that Paddle 2.6 lacks, and that cannot be put together from its others.
REFUSED = {
    "bfloat16-2.6-arithmetic": "cast",
    "bfloat16-2.6-embedding": "lookup_table_v2",
    "bfloat16-2.6-from_other_types": "cast",
    "bfloat16-2.6-movement": "cast",
    "bfloat16-2.6-rounding": "cast",
    "bfloat16-3.3-arithmetic": "cast",
    "bfloat16-3.3-embedding": "embedding",
    "bfloat16-3.3-from_other_types": "cast",
    "bfloat16-3.3-movement": "cast",
    "bfloat16-3.3-rounding": "cast",
    "control-3.3-python_pop": "array_pop",
    "creation-1.8-random_fluid": "gaussian_random_batch_size_like",
    "detection-1.8-proposals_early_1.8": "generate_proposals",
    "detection-1.8-roi_perspective_transform": "roi_perspective_transform",
    "linalg-3.3-matrix_rank_tolerances": "matrix_rank_atol_rtol",
    "linalg-3.3-slogdet_pair": "slogdet_v2",
    "linalg-3.3-svdvals": "svdvals",
    "lite_ops-2.6-search_seq_arithmetic": "search_seq_arithmetic",
    "lite_ops-2.6-sequence_arithmetic": "sequence_arithmetic",
    "pool-3.3-fractional": "fractional_max_pool2d",
    "pool-3.3-index_ceil": "max_pool2d_with_index",
    "pool-3.3-power": "lp_pool2d",
    "reductions-3.3-cumulative_directions": "cumprod",
    "search-3.3-histogram_weighted": "histogram",
    "sequence-1.8-topk_avg_pooling": "sequence_topk_avg_pooling",
    "spatial-1.8-pad2d": "pad2d",
    "spatial-1.8-pad_like": "pad_constant_like",
}
# Paddle 2.6 computes these otherwise, and a note says so.
NOTED = {
    "indexing-3.3-setitem_backwards": "backward slice",
    "resize-3.3-awkward_scales": "float32",
    "spatial-3.3-grid_nearest_halves": "halfway",
    "spatial-3.3-grid_nearest_volume": "halfway",
}


def rewritten(model, notices):
    source, weights = program_of(model), io.BytesIO()
    written, noted = translate(source, fixed_shapes(source, None))
    notices += noted
    write_weights(written, weights)
    again = oarlock.load(program_bytes(written), weights.getvalue() or None)
    assert [port.name for port in again.outputs] == [port.name for port in model.outputs]
    return again.compile("reference").run


@pytest.mark.parametrize("quarter", range(4))
def test_written_files_agree_with_paddle(quarter):
    faults = {}
    for name, recording in list(recordings().items())[quarter::4]:
        notices = []
        try:
            replay(recording, lambda model, noted=notices: rewritten(model, noted), check_lod=False)
            fault = "it was not refused" if name in REFUSED else None
        except UnsupportedError as error:
            is_foreseen = name in REFUSED and str(error).startswith(f"{REFUSED[name]} (")
            fault = None if is_foreseen else str(error)
        except (AssertionError, oarlock.OarlockError) as error:
            is_noted = name in NOTED and NOTED[name] in " ".join(notices)
            fault = None if is_noted else str(error)
        if fault:
            faults[name] = fault
    assert faults == {}
