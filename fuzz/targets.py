"""What is fuzzed: bytes of model files, bytes of archives, and programs changed op by op."""

import io
import random
import struct
import tarfile
import zlib
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from differential.replay import feed, recordings
from oarlock import Model
from oarlock.formats.program import DTYPES, VariableAttribute
from oarlock.formats.read import read_model
from oarlock.frontends.paddle.registry import rules
from oarlock.frontends.programs import lower_program

SEED_BYTES = 12_000
NUMBERS = [0, 1, -1, 2, -2, 3, 5, 33, -100, 1 << 16, 1 << 26, (1 << 31) - 1, -(1 << 31), 1 << 62]
REALS = [0.0, 0.5, -1.5, 1e-30, 1e9, 1e300, float("inf"), float("nan")]
TEXTS = ["", "x", "1e999", "NHWC", "SAME", "float16", "int8", "max", "relu"]


class Target(NamedTuple):
    run: object
    seeds: object


def small_recordings():
    return [r for r in recordings().values() if len(r.program) + len(r.weights) < SEED_BYTES]


def run_files(data):
    """The input is a program's length, the program, then its weights."""
    length = int.from_bytes(data[:4], "little")
    lower_program(read_model(data[4 : 4 + length], data[4 + length :] or None))


def file_seeds():
    # By format, so that the few Lite files get as many turns as the many Paddle ones.
    by_format = {}
    for recording in small_recordings():
        by_format.setdefault(recording.program[:1], []).append(recording)
    for group in by_format.values():
        for r in random.Random(0).sample(group, min(len(group), 25)):
            yield struct.pack("<I", len(r.program)) + r.program + r.weights
            if r.program.startswith(b"\0\0"):  # the same encoding as the form in two files
                yield r.program[18:22] + r.program[26:]


def run_archive(data):
    """Headers have checksums, which a change almost always breaks, so they are put right."""
    patched = bytearray(data)
    for start in range(0, len(data) - 511, 512):
        if data[start + 257 : start + 262] == b"ustar":
            patched[start + 148 : start + 156] = b" " * 8
            patched[start + 148 : start + 155] = b"%06o\0" % sum(patched[start : start + 512])
    read_model(bytes(patched))


def archive_seeds():
    recording = min((r for r in small_recordings() if r.weights), key=lambda r: len(r.program))
    members = {"m/a.pdmodel": recording.program, "m/a.pdiparams": recording.weights}
    members |= {"m/inference.yml": b"a: 1", "m/" + "é" * 70: b""}
    for compression in ("", "gz", "bz2", "xz"):
        for layout in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
            buffer = io.BytesIO()
            with tarfile.open(fileobj=buffer, mode=f"w:{compression}", format=layout) as archive:
                for name, content in members.items():
                    header = tarfile.TarInfo(name)
                    header.size = len(content)
                    archive.addfile(header, io.BytesIO(content))
            yield buffer.getvalue()


@cache
def programs():
    return [(read_model(r.program, r.weights or None), r.samples[0]) for r in recordings().values()]


def run_program(engine, data):
    """The first four bytes pick a model, and each further four seed one change. Then it runs."""
    original, sample = programs()[int.from_bytes(data[:4], "little") % len(programs())]
    program = replace(original, block=copy_of(original.block), weights=dict(original.weights))
    program.inputs = list(original.inputs)
    for start in range(4, min(len(data), 20), 4):
        dice = random.Random(zlib.crc32(data[start : start + 4]))
        dice.choice(CHANGES)(program, dice.choice(list(program.block.walk()) or [None]), dice)
    Model(program).compile(engine, threads=1).run(feed(sample), timeout=1)


def program_seeds():
    return [struct.pack("<II", index, index) for index in range(len(programs()))]


def copy_of(block):
    operations = [
        replace(op, inputs=dict(op.inputs), outputs=dict(op.outputs), attrs=dict(op.attrs))
        for op in block.operations
    ]
    for operation in operations:
        operation.blocks = tuple(map(copy_of, operation.blocks))
    return replace(block, variables=dict(block.variables), operations=operations)


def any_value(dice, like=None):
    if isinstance(like, list) and like and dice.random() < 0.7:
        changed = list(like)
        changed[dice.randrange(len(like))] = any_value(dice, like[0])
        return changed
    pools = {int: NUMBERS, float: REALS, str: TEXTS, bool: [False, True]}
    if type(like) in pools and dice.random() < 0.8:
        return dice.choice(pools[type(like)])
    pool = dice.choice(list(pools.values()))
    return dice.choice(pool) if dice.random() < 0.5 else dice.choices(pool, k=dice.randrange(6))


def change_attribute(program, op, dice):
    if op and op.attrs:
        name = dice.choice(sorted(op.attrs))
        value = op.attrs.pop(name)
        if dice.random() < 0.02:
            op.attrs[name] = VariableAttribute((dice.choice(sorted(program.block.variables)),))
        elif dice.random() < 0.9:
            op.attrs[name] = any_value(dice, value)


def change_slot(program, op, dice):
    slots = op and dice.choice([op.inputs, op.inputs, op.outputs])
    if slots:
        # A positional slot holds one value at most.
        count = dice.choice([0, 1, 1, 1] if program.dialect == "pir" else [0, 1, 1, 1, 2, 3])
        names = dice.choices(sorted(program.block.variables), k=count)
        slots[dice.choice(sorted(slots))] = tuple(names)


def change_type(program, op, dice):
    if op:
        op.type = dice.choice(sorted(rules(program.dialect)))


def change_blocks(program, op, dice):
    for op in [op for op in program.block.walk() if op.blocks][:1]:
        block = dice.choice(op.blocks)
        if dice.random() < 0.3:
            op.blocks = op.blocks[1:]
        elif dice.random() < 0.5:
            block.results, block.arguments = block.results[::-1], block.arguments[1:]
        else:
            del block.operations[dice.randrange(len(block.operations) + 1) :]
            block.results = block.results[1:]


def any_dims(dice):
    return tuple(dice.choices([0, 1, 1, 2, 3, 4], k=dice.randrange(6)))


def change_input(program, op, dice):
    if program.inputs:
        index = dice.randrange(len(program.inputs))
        port = program.inputs[index]
        change = dice.choice(
            [
                {"dtype": dice.choice(list(DTYPES.values()))},
                {"dims": dice.choice([any_dims(dice), None])},
                {"lod_level": dice.randrange(4)},
            ]
        )
        program.inputs[index] = replace(port, variable=replace(port.variable, **change))


def change_weight(program, op, dice):
    if program.weights:
        name = dice.choice(sorted(program.weights))
        old = program.weights[name]
        dims = dice.choice([old.shape, any_dims(dice)])
        dtype = dice.choice([old.dtype, dice.choice(list(DTYPES.values()))])
        program.weights[name] = np.full(dims, dice.choice(NUMBERS + REALS)).astype(dtype)


CHANGES = [
    *[change_attribute] * 6,
    *[change_slot] * 2,
    change_type,
    change_blocks,
    change_input,
    change_weight,
]
TARGETS = {
    "files": Target(run_files, file_seeds),
    "archives": Target(run_archive, archive_seeds),
    "programs": Target(partial(run_program, "reference"), program_seeds),
    "native": Target(partial(run_program, "native"), program_seeds),
}
