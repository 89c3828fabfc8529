"""A custom op, compiled from custom.cc. Recording it needs a C++ compiler."""

import tempfile
from pathlib import Path

from recording.inputs import f32
from recording.table import case


def blended(x, y, bias):
    from paddle.utils.cpp_extension import load

    with tempfile.TemporaryDirectory() as folder:
        library = load("blend", [str(Path(__file__).with_suffix(".cc"))], build_directory=folder)
    first, count = library.blend(x, [y, x], bias, 1.5, [1, -1])
    return count, library.blend(first * 2, [y], None, -0.5, [3])[0] + 1


case("blend", blended, f32((2, 3), 4), f32((2, 3), 4), f32(1))
