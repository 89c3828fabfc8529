"""Random nests of loops and branches that assign variables, against a plain Python run of them."""

import numpy as np
import pytest

from frontends.paddle.flow.programs import Writer

NAMES = ["a", "b", "c", "d"]
KINDS = ["copy", "scale", "grow", "reset", "append", "if", "if_not", "while"]
FIRST = {"axes": [0], "starts": [0], "ends": [1]}


def random_block(random, depth):
    statements = []
    for _ in range(random.integers(2, 5)):
        kind = random.choice(KINDS if depth else KINDS[:5])
        inner = random_block(random, depth - 1) if kind in KINDS[5:] else None
        statements.append((kind, *random.choice(NAMES, 2), int(random.integers(3)), inner))
    return statements


def write(w, statements):
    for kind, target, source, number, inner in statements:
        if kind == "while":
            with w.repeat(f"n{number}"):
                write(w, inner)
        elif inner:
            rows = w.op("slice", {"Input": w.op("shape", {"Input": source})}, **FIRST)
            test = w.op("greater_than", {"X": rows, "Y": f"n{number}"})
            with w.when(test if kind == "if" else w.op("logical_not", {"X": test})):
                write(w, inner)
        elif kind == "append":
            end = w.op("lod_array_length", {"X": "log"})
            w.op("write_to_array", {"X": source, "I": end}, {"Out": "log"})
        elif kind == "grow":
            w.op("concat", {"X": f"{source} x"}, {"Out": target}, axis=0)
        elif kind == "reset":
            w.op("fill_constant", {}, {"Out": target}, shape=[number + 1, 2], dtype=5, value=7.0)
        else:
            w.assign(source if kind == "copy" else w.scale(source, -1, number), target)


def execute(statements, held):
    for kind, target, source, number, inner in statements:
        if kind == "while":
            for _ in range(held[f"n{number}"][0]):
                execute(inner, held)
        elif inner:
            if (len(held[source]) > held[f"n{number}"][0]) == (kind == "if"):
                execute(inner, held)
        elif kind == "append":
            held["log"].append(held[source])
        else:
            held[target] = {
                "copy": held[source],
                "scale": number - held[source],
                "grow": np.concatenate([held[source], held["x"]]),
                "reset": np.full((number + 1, 2), 7),
            }[kind]


@pytest.mark.parametrize("engine", ["reference", "native", "onnxruntime"])
@pytest.mark.parametrize("seed", range(8))
def test_a_random_program_gives_what_python_does(seed, engine):
    random, w = np.random.default_rng(seed), Writer()
    start = [("reset", name, "x", n % 3, None) for n, name in enumerate(NAMES)]
    statements = [*start, *random_block(random, 3), ("append", "a", "a", 0, None)]
    w.input("x", [-1, 2])
    for n, name in enumerate(NAMES):
        w.input(f"n{n}", [1], "int64")
        w.variable(name)
    w.variable("log", "array")
    write(w, statements)
    run = w.runner(engine, *NAMES[1:], w.op("tensor_array_to_tensor", {"X": "log"}, axis=0))
    for _ in range(6):
        inputs = {f"n{n}": random.integers(0, 4, 1) for n in range(len(NAMES))}
        inputs["x"] = random.integers(-9, 9, (random.integers(1, 3), 2)).astype(np.float32)
        held = inputs | {"log": []}
        execute(statements, held)
        expected = [*(held[name] for name in NAMES[1:]), np.concatenate(held["log"])]
        assert [x.tolist() for x in run(**inputs)] == [x.tolist() for x in expected]
