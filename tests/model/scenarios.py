"""Uses of a predictor that need a process of their own: `python -m model.scenarios NAME`."""

import mmap
import multiprocessing
import os
import signal
import sys
import threading
import time

import numpy as np

import oarlock
from model import handmade

# Large enough for the engine to share the work among its threads.
X = handmade.whole_numbers(1, 1, 3, 160, 160)
EXPECTED = handmade.convolved(X)


def warm_predictor():
    predictor = oarlock.load(*handmade.convolution()).compile(threads=2)
    check(predictor)
    assert threading.active_count() > 1, "no worker was started"
    return predictor


def check(predictor, runs=3):
    for _ in range(runs):
        np.testing.assert_array_equal(predictor.run({"x": X})[0], EXPECTED)


def keep_busy(predictor):
    def work():
        while True:
            predictor.run({"x": X})

    threading.Thread(target=work, daemon=True).start()


def check_in_child(method, predictor):
    child = multiprocessing.get_context(method).Process(target=check, args=[predictor], daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0, f"the child's exit code is {child.exitcode}"


def spawn():
    check_in_child("spawn", warm_predictor())


def fork():
    predictor = warm_predictor()
    check_in_child("fork", predictor)
    check(predictor)


def fork_during_runs():
    predictor = warm_predictor()
    keep_busy(predictor)
    for _ in range(10):
        check_in_child("fork", predictor)


def race_for_the_kernel_cache():
    print("ready", flush=True)
    sys.stdin.read()
    warm_predictor()


def exit_with_idle_workers():
    sys.kept = warm_predictor()


def exit_during_a_run():
    keep_busy(warm_predictor())
    time.sleep(0.05)


def idle():
    sys.kept = warm_predictor()
    time.sleep(0.2)
    before = time.process_time()
    time.sleep(0.5)
    used = time.process_time() - before
    assert used < 0.01, f"{used} s of CPU in half a second of rest"


def interrupt():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without.
    predictor = oarlock.load(*handmade.count_to_ten()).compile()
    assert predictor.run({"x": [0], "step": [4]})[0] == 12
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    try:
        predictor.run({"x": [0], "step": [0]})
    except KeyboardInterrupt:
        assert predictor.run({"x": [0], "step": [3]})[0] == 12
    else:
        raise AssertionError("the endless loop ended")


def beside_a_huge_array():
    """Memory that is mapped between a kernel's code and its constants must not abort LLVM."""
    held = []
    unbacked = {} if os.name == "nt" else {"flags": mmap.MAP_PRIVATE, "prot": 0}
    for function in ("tanh", "sigmoid", "gelu", "exp", "erf", "softplus", "log", "swish"):
        ops = [handmade.op(function, {"X": "x"}, {"Out": "y"})]
        predictor = oarlock.load(*handmade.files({"x": ("float32", (9,))}, ops, "y")).compile()
        # Fill every gap, then free one page above a huge mapping: the next two lie far apart.
        above = mmap.mmap(-1, mmap.PAGESIZE)
        if unbacked or not held:  # Windows charges each one to its page file.
            held.append(mmap.mmap(-1, 5 << 30, **unbacked))
        held += [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(3000 if unbacked else 30)]
        above.close()
        assert np.isfinite(predictor.run({"x": np.ones(9, "float32")})[0]).all()
    check(oarlock.load(*handmade.convolution()))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
