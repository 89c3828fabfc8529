"""Writes every recording as .pdmodel, and runs the file on real Paddle 2.6.

    python tools/check_pdmodel.py PYTHON_WITH_PADDLE_2_6 [NAME_PART ...]

It fails if Paddle gives a wrong answer. It also lists what Oarlock refuses to write, and what
Paddle refuses to run. With OPTIMISE=1, Paddle's optimisers are on.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

# A limit that docs/pdmodel.md states. A note on it would be given for most models.
DROPS_NAN = "maths-3.3-extremes_nan"


def run_on_paddle(prefix):
    from paddle import inference

    config = inference.Config()
    config.set_prog_file(f"{prefix}.pdmodel")
    if os.path.getsize(f"{prefix}.pdiparams"):
        config.set_params_file(f"{prefix}.pdiparams")
    config.disable_glog_info()
    config.switch_ir_optim(bool(os.environ.get("OPTIMISE")))
    predictor = inference.create_predictor(config)
    for feed in pickle.loads(Path(f"{prefix}.in").read_bytes()):
        for name in predictor.get_input_names():
            dtype, shape, data, lod = feed[name]
            handle = predictor.get_input_handle(name)
            handle.copy_from_cpu(np.frombuffer(data, dtype).reshape(shape).copy())
            if lod:
                handle.set_lod(lod)
        predictor.run()
        handles = map(predictor.get_output_handle, predictor.get_output_names())
        yield [handle.copy_to_cpu() for handle in handles]


def serve(folder):
    """Each file gets a child of this process, since some bring Paddle down."""
    import paddle  # noqa: F401

    for program in sorted(Path(folder).glob("*.pdmodel")):
        prefix = str(program).removesuffix(".pdmodel")
        if not os.fork():
            signal.alarm(5)  # Others make it hang.
            try:
                answer = list(run_on_paddle(prefix))
            except Exception as error:
                answer = " ".join(str(error).split())[-260:]
            Path(f"{prefix}.out").write_bytes(pickle.dumps(answer))
            os._exit(0)
        os.wait()


def write_all(chosen, folder):
    from differential.replay import model_folder
    from oarlock import OarlockError
    from oarlock.formats import read_model
    from oarlock.model.saving import save_pdmodel

    for name, recording in chosen.items():
        with model_folder(recording) as source:
            try:
                saved = save_pdmodel(read_model(source), folder / f"{name}.pdmodel", verified=False)
            except OarlockError as error:
                print(f"refused  {name}: {error}")
                continue
        feeds = [  # as plain bytes, since the two NumPys cannot read each other's pickles
            {k: (t.array.dtype.name, t.array.shape, t.array.tobytes(), t.lod) for k, t in given}
            for given in (sample.inputs.items() for sample in recording.samples)
        ]
        (folder / f"{name}.in").write_bytes(pickle.dumps(feeds))
        yield name, saved.notices


def judge(recording, answer_file):
    from differential.replay import find_fault

    answer = (
        pickle.loads(answer_file.read_bytes()) if answer_file.exists() else "it crashed or hung"
    )
    if isinstance(answer, str):
        return "not run", answer
    for outputs, sample in zip(answer, recording.samples):
        for position, (got, expected) in enumerate(zip(outputs, sample.outputs)):
            if fault := find_fault(got, expected, recording.options, check_lod=False):
                return "wrong", f"output {position}: {fault}"
    return "right", ""


def main(python, *parts):
    from differential.replay import recordings

    chosen = {k: v for k, v in recordings().items() if not parts or any(p in k for p in parts)}
    counts = dict.fromkeys(("right", "not run", "noted", "wrong"), 0)
    with tempfile.TemporaryDirectory() as scratch:
        written = dict(write_all(chosen, Path(scratch)))
        subprocess.run([python, __file__, "--serve", scratch], capture_output=True, check=True)
        for name, notices in written.items():
            outcome, detail = judge(chosen[name], Path(scratch, f"{name}.out"))
            outcome = "noted" if outcome == "wrong" and (notices or name == DROPS_NAN) else outcome
            counts[outcome] += 1
            if detail:
                print(f"{outcome:8} {name}: {detail}")
    print(
        f"{len(chosen) - len(written)} refused,", ", ".join(f"{n} {k}" for k, n in counts.items())
    )
    sys.exit(counts["wrong"] > 0)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    serve(sys.argv[2]) if sys.argv[1] == "--serve" else main(*sys.argv[1:])
