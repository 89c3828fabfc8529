import struct

import pytest

from formats import writer
from formats.writer import JSON, PAIR, PARAMS, PDMODEL, op, pir_op, pir_program, tar
from oarlock import limits
from oarlock.errors import InputError, LimitError
from oarlock.formats.read import read_model


def nested_pdmodel(depth):
    blocks = [[op("while", {}, {}, sub_block=i + 1)] for i in range(1, depth)] + [[]]
    return writer.program({"x": [2]}, [op("while", {}, {}, sub_block=1)], ["x"], blocks=blocks)


def nested_json(depth):
    ops = []
    for _ in range(depth):
        ops = [pir_op("1.while", regions=[ops])]
    return pir_program(ops, 1)


@pytest.mark.parametrize(
    ("variable", "ceiling", "source", "params"),
    [
        ("FILE_BYTES", 20, PDMODEL, PARAMS),
        ("PROGRAM_BYTES", 20, JSON, PARAMS),
        ("TENSOR_BYTES", 7, PDMODEL, PARAMS),
        ("OPS", 2, PDMODEL, PARAMS),
        ("OPS", 2, JSON, PARAMS),
        ("NESTING", 2, nested_pdmodel(3), None),
        ("NESTING", 2, nested_json(3), None),
        ("ARCHIVE_BYTES", 1 << 20, tar({**PAIR, "zeros": bytes(2 << 20)}, "gz"), None),
        ("ARCHIVE_MEMBERS", 1, tar(PAIR), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_limit_can_be_moved_and_names_its_variable(
    monkeypatch, variable, ceiling, source, params
):
    assert read_model(source, params).outputs
    monkeypatch.setenv(f"OARLOCK_MAX_{variable}", str(ceiling))
    with pytest.raises(LimitError, match=f"limit of {ceiling:,}.*OARLOCK_MAX_{variable}"):
        read_model(source, params)


@pytest.mark.parametrize("model", [nested_pdmodel(5000), nested_json(40)], ids=["pdmodel", "json"])
def test_deep_nesting_is_refused_by_default(model):
    with pytest.raises(LimitError, match="nesting"):
        read_model(model)


@pytest.mark.parametrize("dims", [[1 << 40], [0, 1 << 62, 1 << 62]])
def test_a_huge_weight_is_refused_before_it_is_read(dims):
    model = writer.program({}, [], ["w"], [writer.var("w", dims, persistable=True)])
    description = writer.tensor_description("float32", dims)
    with pytest.raises(LimitError, match="weight 'w'"):
        read_model(model, struct.pack("<IQIi", 0, 0, 0, len(description)) + description)


def test_a_limit_must_be_a_number(monkeypatch):
    monkeypatch.setenv("OARLOCK_MAX_OPS", "many")
    with pytest.raises(InputError, match="OARLOCK_MAX_OPS must be a whole number"):
        read_model(PDMODEL, PARAMS)


UNLIMITED = 9223372036854771712  # what version 1 shows for no limit


def version_1(group, limit):
    return {f"sys/fs/cgroup/memory/{group}/memory.limit_in_bytes": limit}


def version_2(group, limit):
    return {f"sys/fs/cgroup/{group}/memory.max": limit}


def mounted(top, place, kind):
    return {"proc/self/mountinfo": f"22 1 8:1 / / rw - ext4 sda rw\n3 2 0:3 {top} {place} {kind}"}


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", version_2(".", 5000)),
        ("0::/a.slice/b.scope", version_2("a.slice/b.scope", 5000) | version_2("a.slice", 9000)),
        ("0::/a/b/c", version_2("a/b/c", "max") | version_2("a/b", 9000) | version_2("a", 5000)),
        ("0::/own", version_2("own", 5000) | version_2("other", 10)),
        ("0::/../outside", {"sys/fs/outside/memory.max": 10} | version_1(".", 5000)),
        ("4:memory:/job/step", version_1("job/step", UNLIMITED) | version_1("job", 5000)),
        ("4:memory:/a\n3:cpu:/b\n0::/b", version_1("a", 5000) | version_1("b", 10)),
        ("4:memory:/docker/1f", version_1(".", 5000)),
        (
            "4:memory:/",
            {"sys/fs/cgroup/memory/memory.stat": "rss 1\nhierarchical_memory_limit 5000"},
        ),
        (
            "4:memory:/docker/1f/job",
            mounted("/docker/1f", "/sys/fs/cgroup/memory", "rw shared:9 - cgroup none rw,memory")
            | version_1("job", 5000),
        ),
        (
            "0::/job",
            mounted("/", r"/my\040groups", "rw - cgroup2 none rw")
            | {"my groups/job/memory.max": 5000},
        ),
        ("nonsense", {"proc/self/mountinfo": "nonsense"} | version_2(".", 5000)),
    ],
)
def test_the_memory_limit_is_the_lowest_of_the_cgroups(tmp_path, groups, files):
    for name, content in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert limits.memory(tmp_path).default == 5000
