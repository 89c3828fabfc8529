"""`oarlock compile`, and the files that it writes, as a C programmer uses them."""

import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from engines.library.linked import HERE, needs_compiler
from model import handmade
from oarlock.engines.native.library.platforms import PLATFORMS
from pipeline.toys import SHAPES

SIZES = "--input-shape", "x=1,3,8..40,16"
# The first bytes of an object file: its format, and its processor.
STARTS = {
    "x86_64-linux": ("7f454c46", 18, "3e00"),
    "aarch64-linux": ("7f454c46", 18, "b700"),
    "x86_64-android": ("7f454c46", 18, "3e00"),
    "aarch64-android": ("7f454c46", 18, "b700"),
    "x86_64-macos": ("cffaedfe", 4, "0700"),
    "aarch64-macos": ("cffaedfe", 4, "0c00"),
    "x86_64-windows": ("6486", 0, "6486"),
    "aarch64-windows": ("64aa", 0, "64aa"),
}


@pytest.fixture
def model(tmp_path):
    for suffix, data in zip(("pdmodel", "pdiparams"), handmade.convolution()):
        (tmp_path / f"conv.{suffix}").write_bytes(data)
    return tmp_path / "conv.pdmodel"


@needs_compiler
def test_the_printed_line_builds_an_example_that_runs(oarlock):
    said = oarlock("compile", SHAPES, "-o", "out", "--name", "shapes", *SIZES).out
    assert "\nverified on " in said
    command = shlex.split(said.partition("Build with: ")[2].splitlines()[0])
    subprocess.run([*command, "-std=c99", "-Wall", "-Wextra", "-Werror"], cwd="out", check=True)
    assert subprocess.check_output("out/shapes_example", text=True) == "[1, 12]\n"


@needs_compiler
def test_two_libraries_link_into_one_program(oarlock, model):
    oarlock("compile", model, "-o", ".", "--name", "a", "--no-verify", *SIZES)
    oarlock("compile", model, "-o", ".", "--name", "b", "--no-verify", "--outputs", "c", *SIZES)
    Path("main.c").write_text("""
#include <stdio.h>
#include "a.h"
#include "b.h"
int main(void) {
    float data[3 * 8 * 16];
    for (int n = 0; n < 3 * 8 * 16; n++) data[n] = 1;
    oarlock_tensor x = {data, 4, {1, 3, 8, 16}}, from_a, from_b;
    void *a = a_open(2), *b = b_open(2);
    if (a_run(a, &x, &from_a) || b_run(b, &x, &from_b)) return 1;
    float *rectified = from_a.data, *sums = from_b.data;
    for (int n = 0; n < 16; n++) printf("%g %g ", rectified[n * 84], sums[n * 84]);
    a_close(a), b_close(b);
}
""")
    subprocess.run(["cc", "main.c", "a.o", "b.o", "-pthread", "-o", "main"], check=True)
    numbers, sums = subprocess.check_output("./main").split(), handmade.FILTER.sum((1, 2, 3))
    assert np.array(numbers, float).reshape(16, 2).T.tolist() == [[*sums.clip(0)], [*sums]]


@pytest.mark.parametrize("target", PLATFORMS)
def test_every_target_is_emitted(oarlock, model, target):
    said = oarlock("compile", model, "-o", "out", "--target", target, "--no-verify").out
    data, (magic, place, processor) = Path("out/model.o").read_bytes(), STARTS[target]
    assert data.hex().startswith(magic) and data[place : place + 2].hex() == processor
    assert b"model_open" in data and "not run, as asked" in said
    assert "float32 [1, 3, 8, 8]" in Path("out/model.h").read_text()


def test_a_target_that_cannot_run_here_says_so(oarlock, model):
    said = oarlock("compile", model, "-o", "out", "--target", "ARM64-Android").out
    assert "not verified on neon: not run, because this machine cannot run programs for" in said


@needs_compiler
@pytest.mark.skipif(HERE != ("x86_64", "linux") or not shutil.which("qemu-x86_64"), reason="QEMU")
def test_a_processor_without_avx2_is_refused(oarlock, model):
    oarlock("compile", model, "-o", ".", "--no-verify")
    subprocess.run(["cc", "model_example.c", "model.o", "-pthread", "-o", "example"], check=True)
    old, new = (
        subprocess.run(["qemu-x86_64", "-cpu", cpu, "example"], capture_output=True, text=True)
        for cpu in ("Nehalem", "Haswell")
    )
    assert (old.returncode, new.returncode) == (2, 0)
    assert old.stderr.endswith("this processor or its system lacks avx2\n")


@needs_compiler
def test_a_library_that_disagrees_is_not_written(oarlock, model, monkeypatch):
    monkeypatch.setattr("oarlock.engines.native.codegen.terms.Term.at_least", min_for_floats())
    said = oarlock("compile", model, "-o", "out", status=1).err
    assert "disagrees with the original" in said and list(Path("out").iterdir()) == []


def min_for_floats():
    """Breaks the ReLU of kernels that are generated from now on."""
    from oarlock.engines.native.codegen.terms import Term

    at_least = Term.at_least
    return lambda x, limit: x.at_most(limit) if x.is_float and x.lanes else at_least(x, limit)


@needs_compiler
def test_names_in_the_model_stay_inside_comments(oarlock, tmp_path):
    name = '*/#error\\??/é/*"'
    ops = [handmade.op("relu", {"X": name}, {"Out": "y"})]
    Path("odd.pdmodel").write_bytes(handmade.files({name: ("float32", [2])}, ops, "y")[0])
    assert "\nverified on " in oarlock("compile", "odd.pdmodel", "-o", ".").out
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "-c", "model_example.c"], check=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--name", "2x"], "cannot be '2x'"),
        (["--target", "riscv-linux"], "unknown target 'riscv-linux'; choose one of x86_64-linux"),
        (["--input-shape", "1,3,9..8,8"], "rising ranges"),
        (["--input-shape", "1,3,-1,8"], "rising ranges"),
        (["--input-shape", "3,8,8"], "has rank 4"),
        (["--input-shape", "z=1"], "fits no input"),
        (["--input-shape", "1,3,1..2,8"], "takes none of those sizes"),
        (["--variant", "sse"], "there is no variant 'sse'"),
        (["--precision", "half"], "unknown precision"),
    ],
)
def test_bad_options(oarlock, model, arguments, message):
    assert message in oarlock("compile", model, "-o", "out", *arguments, status=1).err
    assert not list(Path().glob("out/*"))


def test_dynamic_sizes_must_be_given_and_ragged_inputs_are_refused(oarlock):
    Path("plain.pdmodel").write_bytes(handmade.files({"x": ("float32", [-1, -1])}, [], "x")[0])
    said = oarlock("compile", "plain.pdmodel", "-o", "out", status=1).err
    assert "as in --input-shape x=1..64,1..64" in said
    Path("ragged.pdmodel").write_bytes(handmade.sum_of_sequences()[0])
    assert (
        "ragged inputs yet, such as 'x'"
        in oarlock("compile", "ragged.pdmodel", "-o", ".", status=1).err
    )
