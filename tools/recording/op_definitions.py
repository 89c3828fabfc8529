"""Records the slots and attributes that Paddle 2.6 expects of each op that Oarlock knows.

python tools/recording/op_definitions.py PYTHON_WITH_PADDLE_2_6
"""

import json
import subprocess
import sys
from pathlib import Path

TARGET = Path(__file__).resolve().parents[2] / "src/oarlock/writers/pdmodel/definitions.json"
# Paddle keeps these apart from an op's definition, but Lite's converter reads them.
EXTRAS = {"beta", "fix_seed", "is_test", "moving_rate", "round_type", "seed", "threshold"}
NOTES = {"op_callstack", "op_device", "op_namescope", "op_role", "op_role_var", "with_quant_attr"}
TYPE_CODES = {int: 0, float: 1, bool: 6}


def slot(described):
    return described.name + "?" * described.dispensable + "*" * described.duplicable


def on_paddle(wanted):
    from paddle.base import core, framework

    versions = core.get_op_version_map()
    for proto in sorted(framework.get_all_op_protos(), key=lambda proto: proto.type):
        if proto.type not in wanted:
            continue
        defaults = core.get_op_attrs_default_value(proto.type.encode())
        attrs = {
            name: [TYPE_CODES[type(default)], default]
            for name, default in sorted(core.get_op_extra_attrs(proto.type).items())
            if name in EXTRAS
        }
        for attr in proto.attrs:
            if attr.name not in NOTES:
                attrs[attr.name + "~" * attr.support_tensor] = [attr.type, defaults.get(attr.name)]
        version = versions[proto.type].version_id() if proto.type in versions else 0
        slots = (" ".join(map(slot, side)) for side in (proto.inputs, proto.outputs))
        yield f'"{proto.type}": {json.dumps([*slots, version, attrs], separators=(",", ":"))}'


def main():
    if sys.argv[1] == "--on-paddle":
        TARGET.write_text("{\n" + ",\n".join(on_paddle(set(sys.argv[2:]))) + "\n}\n")
    else:
        from oarlock.frontends.paddle.registry import rules

        subprocess.run([sys.argv[1], __file__, "--on-paddle", *rules("legacy")], check=True)


if __name__ == "__main__":
    main()
