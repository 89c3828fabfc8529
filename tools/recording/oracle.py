"""Exports one case with the installed Paddle, loads the files again and runs them."""

from __future__ import annotations

import json
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import paddle

from recording import lite
from recording.archive import Recording, Sample, Tensor
from recording.forging import with_forged_ops
from recording.table import Case

IS_FLUID = paddle.__version__.startswith("1.")
IS_PIR = paddle.__version__.startswith("3.")
if IS_FLUID:
    from paddle import fluid

    static = fluid
else:
    from paddle import base as fluid
    from paddle import static

PLACE = fluid.CPUPlace()


def record(name: str, case: Case, folder: Path) -> Recording:
    random = np.random.RandomState(zlib.crc32(name.encode()))
    np.random.seed(0)
    export = _export_translated if case.options.get("translated") else _export_static
    (_export_traced if case.to_static else export)(case, folder / "model", random)
    program_file = folder / ("model.json" if IS_PIR else "model.pdmodel")
    weights_file = folder / "model.pdiparams"
    program = with_forged_ops(_without_callstacks(program_file.read_bytes()))
    for local in (sys.prefix, str(Path(__file__).parent), str(folder)):
        if local.encode() in program:
            raise ValueError(f"the program holds the local path {local}")
    program_file.write_bytes(program)
    weights = weights_file.read_bytes() if weights_file.exists() else b""

    options = dict(case.options)
    if "stand_in" in options:
        folder = folder / "stand-in"
        again = np.random.RandomState(zlib.crc32(name.encode()))
        _export_static(replace(case, build=options.pop("stand_in")), folder / "model", again)

    samples = []
    for index in range(max([spec.samples for spec in case.inputs], default=1)):
        drawn = {
            f"x{position}": spec.sample(random, index)
            for position, spec in enumerate(case.inputs)
            if not spec.is_weight
        }
        with static.scope_guard(fluid.core.Scope()):
            samples.append(_run(folder, bool(weights), drawn))
    recording = Recording(program, weights, samples, options)
    return lite.convert(recording) if "lite" in case.options else recording


def _export_static(case, prefix, random):
    if not IS_FLUID:
        paddle.enable_static()
        paddle.seed(1)
    main, startup = static.Program(), static.Program()
    if IS_FLUID:
        main.random_seed = startup.random_seed = 1
    with static.program_guard(main, startup):
        variables = [_declare(position, spec) for position, spec in enumerate(case.inputs)]
        outputs = _flatten(case.build(*variables))
    executor = static.Executor(PLACE)
    executor.run(startup)
    fixed = {f"w{i}": s.sample(random, 0).array for i, s in enumerate(case.inputs) if s.is_weight}
    for name in sorted({p.name for p in main.global_block().all_parameters()} | set(fixed)):
        tensor = static.global_scope().var(name).get_tensor()
        if name in fixed:
            tensor.set(fixed[name], PLACE)
        elif tensor._is_initialized():
            tensor.set(_varied(np.array(tensor), random), PLACE)

    feeds = [v for v, spec in zip(variables, case.inputs) if not spec.is_weight]
    if IS_FLUID:
        names = [v.name for v in feeds]
        fluid.io.save_inference_model(
            str(prefix.parent), names, outputs, executor, main, "model.pdmodel", "model.pdiparams"
        )
    else:
        static.save_inference_model(str(prefix), feeds, outputs, executor, program=main)


def _export_translated(case, prefix, random):
    paddle.enable_static()
    legacy_file = prefix.with_suffix(".pdmodel")
    with paddle.pir_utils.OldIrGuard():
        _export_static(case, prefix, random)
        legacy = static.Program.parse_from_string(legacy_file.read_bytes())
    legacy_file.unlink()
    fluid.core.serialize_pir_program(paddle.pir.translate_to_pir(legacy.desc), f"{prefix}.json")


def _export_traced(case, prefix, _random):
    paddle.seed(1)
    specs = [static.InputSpec(s.dims, s.dtype, f"x{i}") for i, s in enumerate(case.inputs)]
    function = paddle.jit.to_static(case.build, input_spec=specs, full_graph=True)
    paddle.jit.save(function, str(prefix))
    paddle.enable_static()


def _declare(position, spec):
    if not spec.is_weight:
        return static.data(f"x{position}", spec.dims, spec.dtype, spec.lod_level)
    create = fluid.layers.create_parameter if IS_FLUID else paddle.create_parameter
    zeros = (fluid if IS_FLUID else paddle.nn).initializer.Constant(0)
    attr = fluid.ParamAttr(name=f"w{position}", initializer=zeros)
    return create(spec.dims, spec.dtype, attr=attr)


def _varied(values, random):
    """Zero biases and unit scales would hide a rule that forgets them."""
    if values.dtype.kind == "f" and (np.all(values == 0) or np.all(values == 1)):
        return np.array(values + random.uniform(-0.5, 0.5, values.shape), values.dtype)
    return values


def _flatten(outputs):
    if isinstance(outputs, (list, tuple)):
        return [leaf for output in outputs for leaf in _flatten(output)]
    return [outputs]


def _without_callstacks(program: bytes) -> bytes:
    if IS_PIR:

        def strip(node):
            if isinstance(node.get("A"), list) and node.get("#") != "p":
                node["A"] = [a for a in node["A"] if a["N"] != "op_callstack"]
            return node

        return json.dumps(json.loads(program, object_hook=strip), separators=(",", ":")).encode()
    description = fluid.proto.framework_pb2.ProgramDesc.FromString(program)
    for operation in (operation for block in description.blocks for operation in block.ops):
        for index in reversed(range(len(operation.attrs))):
            if operation.attrs[index].name == "op_callstack":
                del operation.attrs[index]
    return description.SerializeToString()


def _run(folder, has_weights, drawn) -> Sample:
    executor = static.Executor(PLACE)
    if IS_FLUID:
        weights = "model.pdiparams" if has_weights else None
        loaded = fluid.io.load_inference_model(str(folder), executor, "model.pdmodel", weights)
    else:
        loaded = static.load_inference_model(str(folder / "model"), executor)
    program, names, fetches = loaded
    inputs = {name: drawn[name] for name in sorted(names)}
    feed = {name: _to_paddle(tensor) for name, tensor in inputs.items()}
    results = executor.run(program, feed=feed, fetch_list=fetches, return_numpy=False)
    return Sample(inputs, [_from_paddle(*pair) for pair in zip(results, fetches)])


def _from_paddle(result, variable) -> Tensor:
    array = np.array(result)
    if IS_FLUID and not array.size:  # 1.8 hands every empty tensor over as float64.
        array = array.astype(fluid.data_feeder.convert_dtype(variable.dtype))
    return Tensor(array, result.lod())


def _to_paddle(tensor: Tensor):
    result = (fluid.core.DenseTensor if IS_PIR else fluid.core.LoDTensor)()
    result.set(tensor.array, PLACE)
    if tensor.lod:
        result.set_lod(tensor.lod)
    return result
