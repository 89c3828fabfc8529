"""ONNX's node tests for every op that is claimed."""

import re

import numpy as np
import pytest

import oarlock
from frontends.onnx.standard import (
    RANDOM_OPS,
    op_types,
    standard_cases,
    with_free_sizes,
    with_tensor_ports,
)
from oarlock.frontends.catalog import onnx_catalog
from oarlock.frontends.onnx.contrib import CONTRIB_OPS
from releases import is_older

# What the docs list as refused. A test that needs one of these must fail with its name.
REFUSALS = re.compile(
    r"element type (float8\w+|float4e2m1|u?int[24]|string) is not supported|type optional is not"
    r"|is bfloat16, which|training_mode is not supported"
)
# These spell LogSoftmax out as log(sum(...)), and then expect digits that the sum cannot hold.
# The last spells Attention out, and expects each step to be rounded to float16.
UNPASSABLE = re.compile(
    r"test_logsoftmax_small_log_probability_.*_expanded|test_attention_4d_causal_fp16_expanded"
)
# Before 1.24, which needs Python 3.11, the onnx package expects wrong values of these.
CORRECTED = re.compile(
    r"test_resize_downsample_scales_(linear|cubic)_align_corners"
    r"|test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    r"|test_qlinearmatmul_.D_int8"
)
IS_OLD = is_older("onnx", (1, 24))
SHARES = 4


def run(case, engine):
    model = oarlock.load(case.model.SerializeToString())
    fed = {info.name: x for info, x in zip(model.inputs, case.inputs, strict=True)}
    results = model.compile(engine, threads=1).run(fed)
    for result, expected in zip(results, case.outputs, strict=True):
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        if RANDOM_OPS.isdisjoint(op_types(case.model.graph)):
            np.testing.assert_allclose(result, expected, rtol=case.rtol, atol=case.atol)


@pytest.mark.parametrize("share", range(SHARES))
@pytest.mark.parametrize("engine", ["reference", "native"])
def test_as_given_and_with_free_sizes(engine, share):
    faults, passed = {}, 0
    for case in standard_cases()[share::SHARES]:
        if UNPASSABLE.match(case.name) or (IS_OLD and CORRECTED.match(case.name)):
            continue
        try:
            run(case := with_tensor_ports(case), engine)
            run(with_free_sizes(case), engine)
            passed += 1
        except (AssertionError, oarlock.OarlockError) as error:
            if isinstance(error, AssertionError) or not REFUSALS.search(str(error)):
                faults[case.name] = str(error)
    assert faults == {}
    assert passed > 200


def test_few_claimed_ops_lack_a_node_test():
    tested = {name for case in standard_cases() for name in op_types(case.model.graph)}
    untested = {entry.name for entry in onnx_catalog()} - tested
    # test_ops.py and test_contrib.py have these, but for those that an older onnx package lacks.
    own = RANDOM_OPS | {"MaxRoiPool", "SequenceErase", "ConcatFromSequence", "SequenceEmpty"}
    newer = {"Expm1", "Log1p", "RMSNormalization", "Swish", "LpNormalization"}
    newer |= {"Attention", "RotaryEmbedding", "TensorScatter", "CausalConvWithState", "GeGLU"}
    newer |= {"SwiGLU", "CumProd", "LogCumSumExp", "GroupedMatMul", "GlobalLpPool"}
    assert untested <= own | (newer if IS_OLD else set()) | set(CONTRIB_OPS)
