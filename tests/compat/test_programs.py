"""Programs written for Paddle give under `oarlock exec` what they gave there.

To record one again: `python programs/NAME.py > recorded/NAME.json`, with the release that it names.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from drop_in.results import differences

HERE = Path(__file__).parent
SHAPES = HERE.parents[1] / "examples" / "shapes"


def oarlock_exec(*arguments, **options):
    command = [sys.executable, "-m", "oarlock", "exec", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


@pytest.mark.parametrize("name", sorted(path.stem for path in (HERE / "programs").glob("*.py")))
def test_a_program_sees_what_it_saw_on_paddle(name):
    done = oarlock_exec(HERE / "programs" / f"{name}.py")
    assert done.returncode == 0, done.stderr
    expected = json.loads((HERE / "recorded" / f"{name}.json").read_text())
    assert list(differences(json.loads(done.stdout), expected, tolerance=1e-5)) == []


def test_a_module_gets_its_arguments_and_sets_the_exit_status(tmp_path):
    (tmp_path / "app.py").write_text("import sys, paddle; print(sys.argv[1:]); sys.exit(7)")
    done = oarlock_exec("-m", "app", "--help", "-m", "--", "a b", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (7, "['--help', '-m', '--', 'a b']\n")


def test_setuptools_is_loaded_before_pip_as_with_paddle(tmp_path):
    for name in ("pip", "setuptools"):
        (tmp_path / f"{name}.py").write_text("print(__name__)")
    done = oarlock_exec("-c", "import paddle; print('paddle'); import pip", cwd=tmp_path)
    assert done.stdout.split() == ["paddle", "setuptools", "pip"]


def test_a_missing_program_is_named():
    done = oarlock_exec("no-such-script.py")
    assert done.returncode == 1
    assert "no-such-script.py is neither a script nor an installed command" in done.stderr


FAMILY = """
import multiprocessing, subprocess, sys
import oarlock

def report():
    from paddle.inference import Config
    print(Config.__module__.split(".")[0], flush=True)

if __name__ == "__main__":
    oarlock.compat.install()
    report()
    child = multiprocessing.get_context("spawn").Process(target=report)
    child.start()
    child.join()
    subprocess.run([sys.executable, "-c", "import family; family.report()"])
"""


@pytest.fixture
def beside_real_paddle(tmp_path):
    """Runs Python in a folder where `paddle` is another package."""
    (tmp_path / "site" / "paddle").mkdir(parents=True)
    (tmp_path / "site" / "paddle" / "__init__.py").write_text("real = True")
    (tmp_path / "family.py").write_text(FAMILY)
    path = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])
    return lambda *arguments: subprocess.run(
        [sys.executable, *arguments],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )


def test_install_reaches_child_processes(beside_real_paddle):
    assert beside_real_paddle("family.py").stdout.split() == ["oarlock"] * 3


def test_real_paddle_is_never_shadowed_unasked(beside_real_paddle):
    done = beside_real_paddle(
        "-c", "import oarlock, paddle; print(paddle.real, flush=True); oarlock.compat.install()"
    )
    assert done.stdout == "True\n"
    assert "the real paddle is already imported" in done.stderr


IN_A_CHILD = ["-c", "import subprocess, sys; subprocess.run(sys.argv[1:], check=True)"]
needs_shell = pytest.mark.skipif(os.name == "nt", reason="Windows has no POSIX shell")


@pytest.mark.parametrize("starter", [[], pytest.param(IN_A_CHILD, marks=needs_shell)])
def test_the_paddle2onnx_command_is_offered(tmp_path, starter):
    target = tmp_path / "shapes.onnx"
    done = oarlock_exec(*starter, "paddle2onnx", "--model_dir", SHAPES, "--save_file", target)
    assert done.returncode == 0, done.stderr
    assert target.stat().st_size > (SHAPES / "inference.pdiparams").stat().st_size / 2
