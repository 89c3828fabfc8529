"""Turns a recorded Paddle model into a `.nb` file with Paddle Lite's own converter.

A case asks for this with an option such as `lite="2.14 arm fp16"`: the release, the targets, then
any of `fp16`, `int8` or `int16` (quantized weights), `sparse`, `protobuf` and `run`. The outputs
stay those that Paddle gave for the source model, since only x86 files can be run here; with `run`
they are Lite's own. Release 2.14 is the Python in $LITE214_PYTHON, and so on for the others.
"""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path

from recording import archive
from recording.table import case


def lite_case(build, inputs, conversions, on="1.8", **options) -> None:
    """One case for each conversion of a model, named after its function."""
    for words in conversions:
        name = "-".join([build.__name__, *words.replace(",", "+").split()])
        case(name, build, *inputs, on=on, lite=words, **options)


def lite_op(name, meaning, slots, conversion, **attrs) -> None:
    """A case of an op that Paddle lacks. `meaning` builds the same in Paddle, to be replaced."""
    names = {
        slot: ("w" if spec.is_weight else "x") + str(position)
        for position, (slot, spec) in enumerate(slots.items())
    }
    case(
        name,
        meaning,
        *slots.values(),
        on="2.6",
        lite=conversion,
        becomes=[name, names, attrs],
    )


def _with_only_op(program: bytes, op_type: str, names: dict, attrs: dict) -> bytes:
    from paddle.base.core import ProgramDesc

    description = ProgramDesc(program)
    block = description.block(0)
    feeds = sum(block.op(index).type() == "feed" for index in range(block.op_size()))
    block._remove_op(feeds, block.op_size() - 1)
    result, operation = block.op(feeds).input("X"), block._insert_op(feeds)
    operation.set_type(op_type)
    operation.set_output("Out", result)
    for slot, name in names.items():
        operation.set_input(slot, [name])
    for name, value in attrs.items():
        (operation._set_bool_attr if isinstance(value, bool) else operation._set_attr)(name, value)
    return description.serialize_to_string()


def convert(recording: archive.Recording) -> archive.Recording:
    if "becomes" in recording.options:
        recording.program = _with_only_op(recording.program, *recording.options.pop("becomes"))
    release = recording.options["lite"].split()[0]
    python = os.environ[f"LITE{release.replace('.', '')}_PYTHON"]
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "recording")
        exchange.write_bytes(archive.dumps({"": recording}))
        command = [python, "-m", "recording.lite"]
        done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
        if done.returncode:
            raise RuntimeError(f"Lite failed with status {done.returncode}: {done.stderr}")
        return archive.loads(exchange.read_bytes())[""]


def _convert_here() -> None:
    from paddlelite import lite

    recording = archive.loads(Path("recording").read_bytes())[""]
    _, targets, *flags = recording.options["lite"].split()
    Path("model").write_bytes(recording.program)
    Path("params").write_bytes(recording.weights)
    opt = lite.Opt()
    opt.set_model_file("model")
    opt.set_param_file("params")
    if "fp16" in flags:
        opt.enable_fp16()
    if "sparse" in flags:
        opt.set_sparse_model(True)
        opt.set_sparse_threshold(0.5)
    opt.set_valid_places(targets)
    opt.set_model_type("protobuf" if "protobuf" in flags else "naive_buffer")
    opt.set_optimize_out("out")
    for bits in {"int8", "int16"} & set(flags):
        opt.set_quant_model(True)
        opt.set_quant_type(f"QUANT_{bits.upper()}")
    opt.run()

    if "protobuf" in flags:
        recording.program = Path("out/model").read_bytes()
        recording.weights = Path("out/params").read_bytes()
    else:
        data = Path("out.nb").read_bytes()
        # Lite pads its release's name with whatever was in memory.
        recording.program = data[:2] + data[2:18].partition(b"\0")[0].ljust(16, b"\0") + data[18:]
        recording.weights = b""
    if "run" in flags:
        for sample in recording.samples:
            _run(lite, sample)
    Path("recording").write_bytes(archive.dumps({"": recording}))
    os._exit(0)  # some releases crash while they shut down


def _run(lite, sample: archive.Sample) -> None:
    config = lite.MobileConfig()
    config.set_model_from_file("out.nb")
    predictor = lite.create_paddle_predictor(config)
    for name, tensor in sample.inputs.items():
        handle = predictor.get_input_by_name(name)
        handle.from_numpy(tensor.array.copy())
        if tensor.lod:
            handle.set_lod(tensor.lod)
    predictor.run()
    handles = map(predictor.get_output, range(len(predictor.get_output_names())))
    sample.outputs = [archive.Tensor(handle.numpy().copy(), handle.lod()) for handle in handles]


if __name__ == "__main__":
    _convert_here()
