"""Lite's containers, made from files that its converter wrote."""

import struct

import numpy as np
import pytest

import oarlock
from differential.replay import feed, find_fault, recordings
from formats.writer import lay_out
from oarlock.errors import InputError, ModelError, UnsupportedError
from oarlock.formats.read import read_model

TAGGERS = [f"lite_fusions-1.8-tagger-{release}-arm" for release in ("2.6", "2.7", "2.12")]
OLDEST = "lite_fusions-1.8-network-2.6-arm"


def nb(name):
    return recordings()[name].program


def halves(data):
    (length,) = struct.unpack_from("<Q", data, 18)
    return data[26 : 26 + length], data[26 + length :]


def assert_gives_recorded_outputs(source, name):
    predictor = oarlock.load(source).compile("reference")
    for sample in recordings()[name].samples:
        assert find_fault(predictor.run(feed(sample))[0], sample.outputs[0], {}) is None


@pytest.mark.parametrize(("meta", "release"), [(0, (2, 6, 3)), (1, (2, 7, 1)), (2, (2, 12, 0))])
def test_inputs_are_completed_from_their_readers(meta, release):
    read = read_model(nb(TAGGERS[meta]))
    words, extra = (port.variable for port in read.inputs)
    assert (read.format, read.version) == (f"Lite .nb {meta}", release)
    assert (words.dtype, words.dims, words.lod_level) == ("int64", (-1, 1), 1)
    assert (extra.dtype, extra.dims[1], extra.lod_level) == ("float32", 3, 0)


def test_channels_come_from_the_first_filter():
    assert read_model(nb(OLDEST)).inputs[0].variable.dims == (-1, 4, -1, -1)


@pytest.mark.parametrize("path", ["", "__model__.nb", "param.nb"])
def test_the_form_in_two_files(tmp_path, path):
    lay_out(tmp_path, dict(zip(["__model__.nb", "param.nb"], halves(nb(OLDEST)))))
    assert_gives_recorded_outputs(tmp_path / path, OLDEST)


def test_the_form_with_a_file_for_each_weight(tmp_path):
    files = {"__model__.nb": halves(nb(OLDEST))[0]}
    with pytest.raises(ModelError, match=r"expected param\.nb"):
        read_model(lay_out(tmp_path, files))
    for name, array in read_model(nb(OLDEST)).weights.items():
        header = struct.pack(f"<IQQIiQ{array.ndim}q", 0, 0, 0, 0, 5, array.ndim, *array.shape)
        fields = [name.encode(), array.tobytes()]
        named, data = (struct.pack("<Q", len(field)) + field for field in fields)
        files[f"{name}.nb"] = named + header + data
    assert_gives_recorded_outputs(lay_out(tmp_path, files), OLDEST)
    (tmp_path / f"{name}.nb").unlink()
    with pytest.raises(ModelError, match=f"weight '{name}' of op .* is missing"):
        read_model(tmp_path)


@pytest.mark.parametrize("release", [b"v9.1-beta", b"0123456789abcdef", b"a1b2\0\xff\x93"])
def test_an_unfamiliar_release_is_no_reason_to_refuse(release):
    data = nb(TAGGERS[2])
    assert_gives_recorded_outputs(data[:2] + release.ljust(16, b"\0") + data[18:], TAGGERS[2])


def test_an_unknown_meta_version():
    with pytest.raises(UnsupportedError, match="meta version 3"):
        read_model(b"\3\0" + nb(TAGGERS[2])[2:])


def test_params_make_no_sense():
    with pytest.raises(InputError, match="holds its own weights"):
        read_model(nb(OLDEST), b"more")


@pytest.mark.parametrize("name", TAGGERS)
def test_a_cut_file_is_refused(name):
    data = nb(name)
    for length in [*range(1, 40), *range(40, len(data) - 8, len(data) // 40)]:
        with pytest.raises(ModelError):
            read_model(data[:length])


@pytest.mark.parametrize("offset", [1 << 20, (1 << 32) - 4])
def test_an_offset_outside_the_file(offset):
    data = nb(TAGGERS[2])
    with pytest.raises(ModelError, match="offset points outside"):
        read_model(data[:26] + struct.pack("<I", offset) + data[30:])


def test_tables_that_share_children_cannot_multiply():
    """Each of 2,000 blocks is the same table, whose 2,000 ops are one table too."""
    count = 2000
    start = struct.pack("<I3H2x", 12, 6, 8, 4) + struct.pack("<iI", 8, 4)
    to_same_table = b"".join(struct.pack("<I", 4 * (count - i) + 12) for i in range(count))
    vector = struct.pack("<I", count) + to_same_table
    with_ops = struct.pack("<6H", 12, 8, 0, 0, 0, 4) + struct.pack("<iI", 12, 4)
    empty = struct.pack("<2H8xi", 4, 4, 12)
    topology = start + vector + with_ops + vector + empty
    with pytest.raises(ModelError, match="tables overlap"):
        read_model(struct.pack("<H16sQ", 2, b"v2.12", len(topology)) + topology)


def test_weights_are_views_that_cannot_be_written():
    weights = read_model(nb(TAGGERS[2])).weights.values()
    assert {(array.dtype, array.flags.writeable) for array in weights} == {(np.dtype("f4"), False)}
