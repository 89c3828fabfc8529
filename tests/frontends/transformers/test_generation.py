"""Checkpoints give transformers' tokens. tools/record_checkpoints.py recorded those."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import oarlock
from oarlock.analysis.timing import profile
from oarlock.formats.checkpoint import Checkpoint
from oarlock.formats.read import read_model
from oarlock.frontends.transformers.driver import lower_checkpoint
from oarlock.model.predictor import compiled_of
from record_checkpoints import CONFIGS, RECORDED, inputs_for
from seeded_checkpoints import PUBLISHED, seeded_weights, weight_shapes, write_checkpoint

TINY = Path(__file__).with_name("tiny")
NAMES = ["input_ids", "pixel_values", "image_grid_thw", "max_new_tokens"]
EXPECTED = dict(np.load(RECORDED))
ENDLESS = {"generation_config": {"pad_token_id": 0}}


def tiny_case(number=0):
    case = dict(np.load(TINY / f"case{number}.npz"))
    return {name: case[name] for name in NAMES}, case


def generated(folder, name, **options):
    feed = inputs_for(CONFIGS[name]) | {"max_new_tokens": 40}
    return oarlock.load(folder).compile(**options).run(feed)[0]


@pytest.mark.parametrize("engine", ["native", "reference"])
def test_the_tiny_checkpoint_gives_its_tokens(engine):
    model = oarlock.load(TINY)
    assert [each.name for each in model.inputs] == NAMES
    predictor = model.compile(engine)
    for feed, case in map(tiny_case, range(3)):
        np.testing.assert_array_equal(predictor.run(feed)[0], case["tokens"], strict=True)


# Two operands in 8 bits have six times the rounding noise of one in bfloat16.
@pytest.mark.parametrize(
    ("precision", "error"), [("float32", 1e-5), ("bfloat16", 0.015), ("int8", 0.09)]
)
@pytest.mark.filterwarnings("ignore:this processor has no fast bfloat16")
def test_logits_are_those_of_each_step(precision, error):
    feed, case = tiny_case(2)
    del feed["max_new_tokens"]
    feed["input_ids"] = np.hstack([feed["input_ids"], case["tokens"][:, :-1]])
    feed["attention_mask"] = np.ones_like(feed["input_ids"])
    predictor = oarlock.load(TINY, outputs=["logits"]).compile(precision=precision)
    got = predictor.run(feed)[0][-len(case["logits"]) :]
    assert np.linalg.norm(got - case["logits"]) < error * np.linalg.norm(case["logits"])


@pytest.mark.parametrize("name", CONFIGS)
def test_a_padded_batch_gives_transformers_tokens(tmp_path, name):
    folder = write_checkpoint(tmp_path, CONFIGS[name], shards=1 + len(name) % 3)
    for options in {"engine": "reference"}, {"threads": 1}, {"threads": 3}:
        np.testing.assert_array_equal(
            generated(folder, name, **options), EXPECTED[f"{name} tokens"]
        )
    (logits,) = oarlock.load(folder, outputs=["next_token_logits"]).run(inputs_for(CONFIGS[name]))
    np.testing.assert_allclose(logits, EXPECTED[f"{name} logits"], atol=5e-5)


def test_the_pad_token_shows_the_padding(tmp_path):
    feed = inputs_for(config := CONFIGS["as_published"]) | {"max_new_tokens": 40}
    model = oarlock.load(write_checkpoint(tmp_path, config))
    (tokens,) = model.run({name: feed[name] for name in NAMES})
    np.testing.assert_array_equal(tokens, EXPECTED["as_published tokens"])


def test_weights_may_have_the_names_that_transformers_gives_them(tmp_path):
    prefixes = {"model.": "model.language_model.", "visual.": "model.visual."}
    prefixes |= {"mlp_AR.": "model.projector.", "lm_head.": "lm_head."}
    config = CONFIGS["as_published"]
    weights = {
        new + name.removeprefix(old): array
        for name, array in seeded_weights(config).items()
        for old, new in prefixes.items()
        if name.startswith(old)
    }
    tokens = generated(write_checkpoint(tmp_path, config, weights), "as_published")
    np.testing.assert_array_equal(tokens, EXPECTED["as_published tokens"])


def test_the_published_settings_and_weight_names_fit_the_definition():
    shapes = weight_shapes(PUBLISHED)
    assert (len(shapes), sum(map(np.prod, shapes.values()))) == (620, 958_588_736)
    weights = {name: np.broadcast_to(np.float32(0), shape) for name, shape in shapes.items()}
    tiny = read_model(TINY)
    stops = {"eos_token_id": 2, "pad_token_id": 0}
    published = Checkpoint("paddleocr_vl", PUBLISHED, stops, tiny.inputs, tiny.outputs, weights)
    assert lower_checkpoint(published).facts == (103424, (2,), 0, 100295, 2, 14)


def test_a_growing_cache_changes_no_token_and_needs_no_planning(tmp_path):
    folder = write_checkpoint(tmp_path, CONFIGS["llama"], **ENDLESS)
    prompts = np.arange(3, 51).reshape(16, 3)
    predictor = oarlock.load(folder).compile()
    (tokens,) = predictor.run({"input_ids": prompts, "max_new_tokens": 300})
    # The prompts' pass sees each whole sequence at once, with no cache.
    whole = np.hstack([prompts, tokens[:, :-1]])
    feed = {"input_ids": whole, "attention_mask": np.ones_like(whole)}
    logits = oarlock.load(folder, outputs=["logits"]).run(feed)[0].reshape(16, 302, -1)[:, 2:]
    chosen = np.take_along_axis(logits, tokens[..., None], 2)[..., 0]
    assert (logits.max(axis=2) - chosen).max() < 1e-4
    plannings = compiled_of(predictor).engine.plannings()
    assert len(plannings) < 12
    assert not [each for each in plannings if "cannot be traced" in each.reason]


def test_the_token_loop_copies_no_cache():
    predictor, (feed, _) = oarlock.load(TINY).compile(), tiny_case()
    engine = compiled_of(predictor).engine
    (*_, loop) = (
        each.runner
        for each in engine._model.prepared.executor.actions
        if hasattr(each.runner, "written")
    )
    assert len(loop.written) == 4  # the log, the links and two layers' caches
    in_numpy = {step.kernel for step in profile(predictor, feed) if "NumPy" in step.kernel}
    assert in_numpy == {f"NumPy {op}" for op in ("slice", "reserve", "non_zero", "scatter_nd")}


def test_a_cycle_ends_only_its_own_sequence(tmp_path):
    config = CONFIGS["llama"] | {"hidden_size": 96}
    weights = {name: 0 * x for name, x in seeded_weights(config).items()}
    following = np.arange(1, 97) % 96
    following[12] = 10
    weights["model.norm.weight"] += 1
    weights["model.embed_tokens.weight"][range(96), range(96)] = 1
    weights["lm_head.weight"][following, range(96)] = 1
    model = oarlock.load(write_checkpoint(tmp_path, config, weights, **ENDLESS))
    feed = {"input_ids": [[9], [20], [9]], "max_new_tokens": 30, "repetition_limit": [1, 1, 20]}
    first, second, third = model.run(feed)[0].tolist()
    assert first == [10, 11, 12] * 5 + [0] * 15
    assert second == list(range(21, 51))
    assert third == ([10, 11, 12] * 8)[:23] + [0] * 7


def test_a_timeout_stops_generation_that_has_no_end(tmp_path):
    model = oarlock.load(write_checkpoint(tmp_path, CONFIGS["llama"], **ENDLESS))
    with pytest.raises(oarlock.OarlockError, match="timeout"):
        model.run({"input_ids": [[5]], "max_new_tokens": 10**15}, timeout=0.3)


def test_it_is_pickled_whole(tmp_path):
    folder, (feed, case) = shutil.copytree(TINY, tmp_path / "m"), tiny_case()
    pickled = pickle.dumps(oarlock.load(folder).compile())
    shutil.rmtree(folder)
    np.testing.assert_array_equal(pickle.loads(pickled).run(feed)[0], case["tokens"])


def test_it_is_restored_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OARLOCK_MODEL_CACHE", "1")
    monkeypatch.setenv("OARLOCK_CACHE_DIR", str(tmp_path))
    feed, case = tiny_case()
    oarlock.load(TINY).run(feed)
    monkeypatch.setattr("oarlock.frontends.programs.lower_program", None)
    np.testing.assert_array_equal(oarlock.load(TINY).run(feed)[0], case["tokens"])


@pytest.mark.parametrize("path", ["", "config.json", "model.safetensors"])
def test_it_is_found_before_the_models_below_it(tmp_path, path):
    folder = shutil.copytree(TINY, tmp_path / "m")
    shutil.copytree(Path(__file__).parents[3] / "examples/shapes", folder / "PP-DocLayoutV2")
    text = (folder / "config.json").read_text().replace("\n", "\r\n")
    (folder / "config.json").write_text(text, "utf-8-sig")
    assert oarlock.load(folder / path).outputs[0].name == "tokens"


def test_it_is_inspected_timed_and_compared(oarlock):
    described = json.loads(oarlock("inspect", TINY, "--json").out)
    assert (described["format"], described["ops"]["full_attention"]) == (
        "PaddleOCR-VL checkpoint",
        2,
    )
    assert "model.layers.1" in oarlock("inspect", TINY, "--tensors").out
    timed = json.loads(
        oarlock("bench", TINY, "--seconds", 0, "--json", "--shape", "input_ids=2,20").out
    )
    assert timed["shapes"]["image_grid_thw"] == [2, 3]
    compared = json.loads(oarlock("compare", TINY, "--json").out)
    assert compared["first_wrong"] is None
    assert "model.layers.0" in [layer["name"] for layer in compared["layers"]]
