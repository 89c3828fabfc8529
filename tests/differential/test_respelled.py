"""A spelling that Paddle's Python API never writes, made by editing a recorded program."""

import json
from dataclasses import replace

from differential.replay import recordings, replay


def as_slices(op):
    if op["#"] != "0.split":
        return [op]
    return [
        {
            "#": "0.slice",
            "I": op["I"],
            "O": [result],
            "A": [{"N": "index", "AT": {"#": "0.a_i32", "D": index}}],
        }
        for index, result in enumerate(op["O"])
    ]


def test_builtin_slice_picks_what_builtin_split_unpacks():
    recording = recordings()["shapes-3.3-meshgrid"]
    document = json.loads(recording.program)
    (block,) = document["program"]["regions"][0]["blocks"]
    block["ops"] = [new for op in block["ops"] for new in as_slices(op)]
    assert sum(op["#"] == "0.slice" for op in block["ops"]) == 3
    replay(replace(recording, program=json.dumps(document).encode()), lambda model: model.run)
