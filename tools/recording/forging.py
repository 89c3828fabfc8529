"""Writes the ops that a CPU build of Paddle refuses to put in a program, having no kernel."""

from __future__ import annotations

import json

import paddle

from recording.table import op

_ATTRIBUTE_KINDS = {bool: "bool", int: "i64", float: "f64", str: "str"}
_pending: list[tuple[str, list[bool], dict]] = []


def forged(op_type: str, slots: dict, output: str = "Out", **attrs):
    """An op whose result has the type of its first operand. Slots are in PIR's order, or None.

    Return the result from the case's function as it is, with nothing but other forged results.
    """
    operands = [value for value in slots.values() if value is not None]
    if paddle.__version__.startswith("3."):
        _pending.append((op_type, [value is not None for value in slots.values()], attrs))
        return [value.clone() for value in operands]
    result = op("sum", {"X": operands[:1]})
    description = result.block.ops[-1].desc
    description.set_type(op_type)
    description.remove_input("X")
    description.remove_output("Out")
    description.set_output(output, [result.name])
    for slot, value in slots.items():
        description.set_input(slot, [] if value is None else [value.name])
    for name, value in attrs.items():
        description._set_attr(name, value)
    return result


def _attribute(value) -> dict:
    if isinstance(value, list):
        return {"#": "0.a_array", "D": [_attribute(item) for item in value]}
    return {"#": f"0.a_{_ATTRIBUTE_KINDS[type(value)]}", "D": value}


def with_forged_ops(program: bytes) -> bytes:
    """Puts each pending PIR op between the fetches of its operands and one fetch of its own."""
    if not _pending:
        return program
    document = json.loads(program)
    block = document["program"]["regions"][0]["blocks"][0]
    fetches = [o for o in block["ops"] if o["#"] == "1.fetch"]
    block["ops"] = [o for o in block["ops"] if o["#"] != "1.fetch"]
    for column, (op_type, present, attrs) in enumerate(_pending):
        fetch, result = fetches[0], {"%": 10**6 + column}
        block["ops"].append(
            {
                "#": f"1.{op_type}",
                "I": [fetches.pop(0)["I"][0] if given else {"%": 0} for given in present],
                "O": [{**fetch["O"][0], **result}],
                "A": [{"N": name, "AT": _attribute(value)} for name, value in attrs.items()],
            }
        )
        next(a for a in fetch["A"] if a["N"] == "col")["AT"]["D"] = column
        block["ops"].append({**fetch, "I": [result]})
    return json.dumps(document, separators=(",", ":")).encode()
