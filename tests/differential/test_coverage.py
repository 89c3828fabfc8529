"""The registry, held against the recordings, the peers' op lists and the docs."""

import re
from collections import defaultdict
from pathlib import Path

import pytest

from differential.replay import model_folder, recordings
from documentation import op_table
from oarlock.formats.read import read_model
from oarlock.frontends.catalog import catalog
from oarlock.frontends.paddle.custom import BOOKKEEPING
from oarlock.frontends.paddle.driver import lower
from oarlock.frontends.paddle.op import PaddleOp, spelling
from oarlock.frontends.paddle.registry import find_rule, rules

# No installed Paddle or Lite can both write and run these. The legacy ones are tested against
# their definitions in tests/frontends/paddle, and builtin.slice in test_respelled.py.
# PIR's partial ops share their legacy forms' rule.
UNRECORDED = {
    "legacy": """assert calib_inplace calib_once io_copy_once layout_once sequence_pool_concat
        sequence_reverse_embedding write_back""",
    "pir": "builtin.slice partial_concat partial_sum",
}

# Attributes that cannot change a result, whichever op carries them.
INERT = re.compile(
    r"""
    # where and how quickly it runs
    place | use_cudnn | use_mkldnn | use_quantizer | mkldnn_data_type | exhaustive_search
    | workspace_size_MB | skip_eager_deletion_vars | @ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@
    | __@kernel_type_attr@__
    # oneDNN's scales, which count only beside int8 operands
    | Scale_(in|in_eltwise|out|weights|data) | Shift_data | force_fp32_output
    """,
    re.VERBOSE,
)
INERT_IN_LITE = re.compile(
    r"""
    # read by lower/rewrite before any rule sees the op
    .*_scale | .*_fp16 | bit_length | quantization_type
    | quantize_weight_bits
    # what a fused op keeps of the ops that it replaced
    | [Ss]cale_(x|y|out) | alpha | threshold | head_number | trans_[xy] | transpose_[XY]
    | (x|y|in)_num_col_dims
    """,
    re.VERBOSE,
)

# Paddle2ONNX files these PIR ops under their legacy names.
PIR_NAMES = {
    "arg_max": "argmax", "arg_min": "argmin", "assign_out": "assign_out_",
    "builtin_combine": "builtin.combine", "builtin_slice": "builtin.slice",
    "builtin_split": "builtin.split", "elementwise_add": "add", "elementwise_div": "divide",
    "elementwise_floordiv": "floor_divide", "elementwise_max": "maximum",
    "elementwise_min": "minimum", "elementwise_mod": "remainder", "elementwise_mul": "multiply",
    "elementwise_sub": "subtract", "expand_v2": "expand", "flatten_contiguous_range": "flatten",
    "grid_sampler": "grid_sample", "hard_sigmoid": "hardsigmoid", "hard_swish": "hardswish",
    "matmul_v2": "matmul", "range": "arange", "reduce_all": "all", "reduce_any": "any",
    "reduce_max": "max", "reduce_mean": "mean", "reduce_min": "min", "reduce_prod": "prod",
    "reduce_sum": "sum", "size": "numel", "top_k_v2": "topk", "unsqueeze2": "unsqueeze",
    "where_index": "nonzero",
}  # fmt: skip
LITE_OPS_LEFT_OUT = """
    attention_padding_mask decode_bboxes fused_attention fusion_decoding fusion_unified_decoding
    match_matrix_tensor search_aligned_mat_mul search_attention_padding_mask search_grnn
    search_group_padding search_seq_depadding topk_pooling var_conv_2d
"""


def peer_ops(peer):
    text = Path(__file__).with_name("peer_ops.txt").read_text("utf-8")
    return text.split(f"[{peer}]")[1].split("[")[0].split()


@pytest.fixture(scope="module")
def survey():
    """The recorded op types by spelling, and each op's attributes that no lowering of it read."""
    recorded, unread, read = defaultdict(set), defaultdict(set), defaultdict(set)
    original = PaddleOp.unread_attributes

    def noting(op):
        left = original(op)
        is_lite = op.scope.program.dialect == "lite"
        unread[op.type].update(
            name
            for name in left
            if not name.startswith("fuse")  # The driver refuses a fusion flag that is set.
            and not (is_lite and INERT_IN_LITE.fullmatch(name))
        )
        read[op.type].update(spelling(name) for name in op.operation.attrs if name not in left)
        return left

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(PaddleOp, "unread_attributes", noting)
        for recording in recordings().values():
            with model_folder(recording) as folder:
                program = read_model(folder)
                lower(program)
            types = {operation.type for operation in program.block.walk()}
            if program.dialect == "pir":
                recorded["pir"] |= types | {name.removesuffix("_") for name in types}
            else:
                recorded["legacy"] |= types
    never = {op: {n for n in names if spelling(n) not in read[op]} for op, names in unread.items()}
    return recorded, never


@pytest.mark.parametrize("dialect", ["legacy", "pir"])
def test_every_op_has_a_recorded_case(survey, dialect):
    recorded, _ = survey
    registered = {e.name for e in catalog() if e.spelling == dialect and e.family != "structure"}
    assert sorted(registered - recorded[dialect]) == sorted(UNRECORDED[dialect].split())


def test_every_attribute_is_read_or_declared_inert(survey):
    _, never_read = survey
    overlooked = sorted(
        f"{op}.{name}"
        for op, names in never_read.items()
        for name in names
        if name not in BOOKKEEPING and not INERT.fullmatch(name)
    )
    assert overlooked == []


@pytest.mark.parametrize("peer", ["paddle2onnx_legacy", "openvino_paddle"])
def test_has_the_legacy_ops_of(peer):
    assert len(peer_ops(peer)) > 100
    assert [name for name in peer_ops(peer) if name not in rules("legacy")] == []


def test_has_the_pir_ops_of_paddle2onnx():
    names = [PIR_NAMES.get(name, name) for name in peer_ops("paddle2onnx_pir")]
    assert len(names) > 100
    assert [name for name in names if not find_rule("pir", name)] == []


def test_has_the_ops_of_paddle_lite():
    known = {entry.name for entry in catalog() if entry.spelling == "legacy"}
    assert sorted(set(peer_ops("paddle_lite")) - known) == sorted(LITE_OPS_LEFT_OUT.split())


def test_the_docs_list_every_op():
    assert op_table.PAGE.read_text("utf-8") == op_table.current_page(), (
        "run tools/documentation/op_table.py"
    )
