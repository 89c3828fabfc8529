"""A command that is terminated cleans up, and still ends by that signal."""

import os
import signal
import subprocess
import sys
import time

import pytest

from pipeline.toys import SHAPES

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM to catch")


def waiting_quantizer(tmp_path, **options):
    """Its sample is a pipe, so it waits there with its scratch folder made."""
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    os.mkfifo(tmp_path / "pipe.png")
    command = ["quantize", SHAPES, "pipe.png", "-o", "small", "--all-layers"]
    process = subprocess.Popen(
        [sys.executable, "-m", "oarlock", *command],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        **options,
    )
    while process.poll() is None:
        try:  # This succeeds once the other end is open.
            return process, scratch, os.open(tmp_path / "pipe.png", os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            time.sleep(0.02)
    pytest.fail(process.stderr.read().decode())


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_the_quantizer_leaves_no_scratch_folder(tmp_path, name):
    number = getattr(signal, name)
    process, scratch, pipe = waiting_quantizer(
        tmp_path, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    )
    assert list(scratch.glob("oarlock-*"))
    process.send_signal(number)
    os.close(pipe)
    _, err = process.communicate(timeout=60)
    assert process.returncode == -number and b"Traceback" not in err
    assert not list(scratch.iterdir())


def test_an_ignored_signal_stays_ignored(tmp_path):
    process, _, pipe = waiting_quantizer(
        tmp_path, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)
    )
    process.send_signal(signal.SIGHUP)
    os.write(pipe, (SHAPES / "sample.png").read_bytes())
    os.close(pipe)
    process.communicate(timeout=60)
    assert process.returncode == 0


TERMINATED_TWICE = """
import signal, sys
import oarlock.cli.{name}

def command():
    try:
        signal.raise_signal(signal.SIGTERM)
    finally:
        signal.raise_signal(signal.SIGTERM)
        print("cleaned up")

oarlock.cli.{name}.command = command
oarlock.cli.main(["{name}"])
"""


@pytest.mark.parametrize(("name", "out"), [("convert", b"cleaned up\n"), ("exec", b"")])
def test_any_command_but_a_users_program_unwinds_even_if_told_twice(name, out):
    script = TERMINATED_TWICE.format(name=name)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout) == (-signal.SIGTERM, out)
