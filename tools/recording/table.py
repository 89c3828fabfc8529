"""The words in which a family's table of cases is written.

    case("clip", lambda x: [paddle.clip(x, -1, 1), x.clip(max=0)], f32((2, 3), 4))
    raw("mul", "mul", {"X": f32(2, 3, 4), "Y": weight(f32(12, 5))}, x_num_col_dims=1)
    case("rows", build_with_fluid_layers, f32(ROWS, 2, lod=[[[2, 1]]]), on="1.8")
    case("loop", function_with_python_control_flow, f32(3), to_static=True)

A case's function gets one static-graph variable for each input, builds whatever it likes, and
returns an output or a nested list of them. Layers may be made inside it: parameters that start as
all zeros or all ones are drawn at random instead. Every table is imported by every release, so it
must reach for release-specific names only inside its functions.

Options of a case:
    on          the releases that record it; default "2.6 3.3", and "2.6" for a raw op
    to_static   export through paddle.jit.save
    translated  in Paddle 3, save a legacy program and translate it to PIR
    random      outputs are compared by shape and distribution
    onnx        False if the export must refuse the case
    stand_in    for an op that has no CPU kernel, a function that spells it out in other ops
    tolerance   relative to an output's largest magnitude; default 1e-5
    lite        convert the model to a .nb file; see lite.py
Any other option is stored with the recording, for the tests to read.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Callable

from recording.inputs import Input


@dataclass
class Case:
    build: Callable
    inputs: tuple[Input, ...]
    releases: list[str]
    to_static: bool
    options: dict


_filling: dict[str, Case] = {}


# A module runs only once, and an empty table would delete the archive.
@lru_cache(maxsize=None)
def load_table(family: str) -> dict[str, Case]:
    _filling.clear()
    __import__(f"recording.cases.{family}")
    return dict(_filling)


def case(name: str, build: Callable, *inputs: Input, on="2.6 3.3", to_static=False, **options):
    if name in _filling:
        raise ValueError(f"two cases are named {name}")
    _filling[name] = Case(build, inputs, on.split(), to_static, options)


def raw(name: str, op_type: str, slots: dict, outputs="Out", on="2.6", options=None, **attrs):
    """A case of one legacy op. A slot holds an input or a list of them."""
    lists = {k: v if isinstance(v, list) else [v] for k, v in slots.items()}

    def build(*variables):
        remaining = iter(variables)
        bound = {slot: [next(remaining) for _ in inputs] for slot, inputs in lists.items()}
        return op(op_type, bound, outputs, **attrs)

    case(name, build, *(i for inputs in lists.values() for i in inputs), on=on, **(options or {}))


def op(op_type: str, slots: dict, outputs="Out", **attrs):
    """Append a legacy op inside a case's function, and return its output or outputs.

    `outputs` names the slots, as in "Out Index:int64 Parts*3 -XShape": a dtype where it is not the
    first input's, a count for a list, and a minus for one that is not returned.
    """
    import paddle

    fluid = getattr(paddle, "base", None) or paddle.fluid
    block = fluid.default_main_program().current_block()
    variables = [v for s in slots.values() for v in (s if isinstance(s, list) else [s])]
    usual = variables[0].dtype if variables else "float32"
    made, returned = {}, []
    for word in outputs.split():
        hidden, slot, count, dtype = re.fullmatch(r"(-?)(\w+)(?:\*(\d+))?:?(\w*)", word).groups()
        made[slot] = [
            block.create_var(name=fluid.unique_name.generate(op_type), dtype=dtype or usual)
            for _ in range(int(count or 1))
        ]
        returned += [] if hidden else made[slot]
    block.append_op(type=op_type, inputs=slots, outputs=made, attrs=attrs)
    return returned[0] if len(returned) == 1 else returned
