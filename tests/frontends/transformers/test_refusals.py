"""Checkpoints and inputs that are unknown or damaged get an error that names the cause."""

import json
import shutil

import numpy as np
import pytest

import oarlock
from frontends.transformers.test_generation import TINY, tiny_case
from oarlock.errors import InputError, ModelError, OarlockError, UnsupportedError
from record_checkpoints import CONFIGS, IMAGE, inputs_for
from seeded_checkpoints import seeded_weights, write_checkpoint

VL = CONFIGS["as_published"]
WEIGHTS = seeded_weights(VL)
NORM = "model.norm.weight"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "qwen2"}, "family 'qwen2'"),
        ({"mystery": 3}, "mystery=3"),
        ({"sliding_window": 64}, "sliding_window=64"),
        ({"hidden_act": "mish"}, "hidden_act='mish'"),
        ({"use_3d_rope": False}, "use_3d_rope=False"),
        ({"rope_scaling": {"rope_type": "yarn"}}, "rope_type='yarn' in rope_scaling"),
        ({"rope_scaling": {"mrope_section": [1, 2]}}, "mrope_section .* add up to 64"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"vision_config": VL["vision_config"] | {"window": 2}}, "window=2 in vision_config"),
        ({"vision_config": 7}, "vision_config .* JSON object"),
        ({"hidden_size": "40"}, "hidden_size .* is '40'"),
        ({"hidden_size": None}, "hidden_size .* missing"),
        ({"hidden_size": 48}, r"embed_tokens.weight is bfloat16\[96, 40\].*\[96, 48\]"),
        ({"num_key_value_heads": 3}, "a divisor of 16"),
        ({"num_hidden_layers": 10**7}, "model.layers.2.input_layernorm.weight is missing"),
        ({"num_hidden_layers": 1}, "no weight model.layers.1.input_layernorm.weight or 8 more"),
        ({"rms_norm_eps": -1}, "rms_norm_eps .* positive"),
    ],
)
def test_a_setting(tmp_path, changes, words):
    with pytest.raises(OarlockError, match=words):
        oarlock.load(write_checkpoint(tmp_path, VL | changes, WEIGHTS))


@pytest.mark.parametrize("setting", [{"repetition_penalty": 1.1}, {"suppress_tokens": [4]}])
def test_a_change_to_greedy_decoding(tmp_path, setting):
    with pytest.raises(UnsupportedError, match=min(setting)):
        oarlock.load(write_checkpoint(tmp_path, VL, WEIGHTS, generation_config=setting))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {"model.layers.0.mlp.up_proj.bias": WEIGHTS[NORM]},
            "no weight model.layers.0.mlp.up_proj",
        ),
        ({NORM: np.ones(40, "int8")}, "of type I8"),
        ({NORM: np.ones(40, "int64")}, "calls for floats"),
        ({"model.language_model.norm.weight": WEIGHTS[NORM]}, "under two names"),
    ],
)
def test_a_weight(tmp_path, changes, words):
    with pytest.raises(OarlockError, match=words):
        oarlock.load(write_checkpoint(tmp_path, VL, WEIGHTS | changes))


def with_entry(**changes):
    def damage(data):
        length = int.from_bytes(data[:8], "little")
        header = json.loads(data[8 : 8 + length])
        header[NORM] |= changes
        text = json.dumps(header).encode()
        return len(text).to_bytes(8, "little") + text + data[8 + length :]

    return damage


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("model.safetensors", lambda data: data[:-9], "cut short, within"),
        ("model.safetensors", lambda data: data[:99], "cut short"),
        ("model.safetensors", lambda data: b"", "is empty"),
        ("model.safetensors", lambda data: b"version https://git-lfs.github.com/", "Git LFS"),
        ("model.safetensors", lambda data: data[:9] + b"?" + data[10:], "not valid JSON"),
        ("model.safetensors", with_entry(shape=[2**39, 2**39]), "past the limit"),
        ("model.safetensors", with_entry(shape=[-64]), "is damaged"),
        ("model.safetensors", with_entry(data_offsets=[0, 128]), "overlap"),
        ("config.json", lambda data: data[:50], "not valid JSON"),
        ("config.json", lambda data: b"[" * 10**5, "not valid JSON"),
        ("generation_config.json", lambda data: b"[]", "JSON object"),
    ],
)
def test_a_damaged_file(tmp_path, name, damage, words):
    folder = shutil.copytree(TINY, tmp_path / "m")
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(OarlockError, match=words):
        oarlock.load(folder)


@pytest.mark.parametrize("shard", ["model-00003-of-00002.safetensors", "../model.safetensors"])
def test_a_shard_that_is_missing_or_elsewhere(tmp_path, shard):
    write_checkpoint(tmp_path, VL, WEIGHTS)
    folder = write_checkpoint(tmp_path / "sharded", VL, WEIGHTS, shards=2)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {NORM: shard}}))
    with pytest.raises(ModelError, match=f"{shard} are missing"):
        oarlock.load(folder)


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("name", ["lm_head.weight", "mlp_AR.linear_1.weight"])
def test_a_weight_that_is_not_a_number_gives_no_tokens(tmp_path, name, precision):
    (damaged := WEIGHTS[name].copy())[50, 3] = np.nan
    model = oarlock.load(write_checkpoint(tmp_path, VL, WEIGHTS | {name: damaged}))
    with pytest.raises(OarlockError, match="logits are not finite"):
        model.compile(precision=precision).run(inputs_for(VL) | {"max_new_tokens": 3})


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"input_ids": [[5, 96]]}, "has 96, but the model has 96 tokens"),
        ({"input_ids": [[-1, 5]]}, "has -1"),
        ({"input_ids": np.zeros((1, 0), int)}, "each with a token"),
        ({"input_ids": [[5, IMAGE, 5]]}, "2 image tokens, .* 'input_ids' has 1"),
        ({"input_ids": [[IMAGE, 5, IMAGE]]}, "not one run"),
        ({"input_ids": [[5, IMAGE], [IMAGE, 5]]}, "not one run"),
        ({"image_grid_thw": [[1, 1, 8]]}, "multiples of 2"),
        ({"image_grid_thw": [[2, 2, 2]]}, "takes 1 frame"),
        ({"image_grid_thw": [[1, 2**40, 2**40]]}, "'pixel_values' has 8"),
        ({"pixel_values": np.zeros((8, 3, 16, 16), "f")}, r"fixed to \[-1, 3, 14, 14\]"),
        ({"max_new_tokens": 0}, "1 or more"),
        ({"attention_mask": [[1, 1]]}, "'attention_mask' takes"),
        ({"mm_token_type_ids": [[1, 1, 1]]}, "'mm_token_type_ids' must"),
        ({"repetition_limit": [5, 5]}, "one for each prompt"),
    ],
)
def test_an_input(tmp_path, changes, words):
    feed = {"input_ids": [[IMAGE, IMAGE, 5]], "image_grid_thw": [[1, 2, 4]], "max_new_tokens": 2}
    feed["pixel_values"] = np.zeros((8, 3, 14, 14), "f")
    with pytest.raises(InputError, match=words):
        oarlock.load(write_checkpoint(tmp_path, VL, WEIGHTS)).compile("reference").run(
            feed | changes
        )


def test_what_is_not_implemented_is_named(tmp_path):
    model = oarlock.load(TINY)
    for attempt in (
        model.to_onnx,
        lambda: model.save(tmp_path / "m.pdmodel"),
        lambda: model.quantize([tiny_case()[0]]),
        lambda: model.compile("onnxruntime"),
    ):
        with pytest.raises(UnsupportedError, match="PaddleOCR-VL checkpoint"):
            attempt()
