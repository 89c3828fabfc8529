"""Takes corpus models through `Model.save` and Lite's converter, and runs the x86 file on Lite.

python tools/check_lite.py PYTHON_WITH_PADDLELITE CORPUS NAME_PART ...
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


def on_lite(folder):
    from paddlelite import lite

    for target in ("arm", "x86"):
        converter = lite.Opt()
        converter.set_model_file(f"{folder}/inference.pdmodel")
        converter.set_param_file(f"{folder}/inference.pdiparams")
        converter.set_valid_places(target)
        converter.set_model_type("naive_buffer")
        converter.set_optimize_out(f"{folder}/{target}")
        converter.run()
    config = lite.MobileConfig()
    config.set_model_from_file(f"{folder}/x86.nb")
    predictor, given = lite.create_paddle_predictor(config), np.load(f"{folder}/in.npz")
    for index, name in enumerate(predictor.get_input_names()):
        predictor.get_input(index).from_numpy(given[name])
    predictor.run()
    count = len(predictor.get_output_names())
    np.savez(f"{folder}/out.npz", *(predictor.get_output(n).numpy() for n in range(count)))
    os._exit(0)  # Its Python binding frees the outputs twice.


def faults_of(case, python, folder):
    import oarlock

    oarlock.load(case.lay_out(folder / "source")).save(folder / "inference.pdmodel")
    for sample in case.samples():
        np.savez(folder / "in.npz", **sample.inputs)
        done = subprocess.run([python, __file__, "--on-lite", folder], capture_output=True)
        if done.returncode:
            yield f"Lite failed: {done.stderr[-300:]!r}"
            return
        with np.load(folder / "out.npz") as outputs:
            yield case.fault(list(outputs.values()), sample.outputs)


def main(python, corpus, *parts):
    sys.path.insert(0, corpus)
    from corpus import find

    failed = False
    for case in find(Path(corpus), parts):
        with tempfile.TemporaryDirectory() as scratch:
            fault = next(filter(None, faults_of(case, python, Path(scratch))), None)
        print(f"{case.name}: {fault or 'agrees'}", flush=True)
        failed |= fault is not None
    sys.exit(failed)


if __name__ == "__main__":
    on_lite(sys.argv[2]) if sys.argv[1] == "--on-lite" else main(*sys.argv[1:])
