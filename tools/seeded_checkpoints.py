"""Writes checkpoints with seeded weights, for the tests and the benchmarks.

The names and shapes here are those of the published files, and owe nothing to Oarlock's definition.
"""

import json
import zlib

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

# The settings of PaddleOCR-VL 1.6, as its config.json lays them out. `auto_map` is shortened.
PUBLISHED = {
    "architectures": ["PaddleOCRVLForConditionalGeneration"], "model_type": "paddleocr_vl",
    "auto_map": {"AutoConfig": "configuration_paddleocr_vl.PaddleOCRVLConfig"},
    "transformers_version": "4.55.0", "torch_dtype": "bfloat16",
    "vocab_size": 103424, "num_hidden_layers": 18, "hidden_size": 1024, "intermediate_size": 3072,
    "num_attention_heads": 16, "num_key_value_heads": 2, "head_dim": 128, "hidden_act": "silu",
    "rms_norm_eps": 1e-05, "use_bias": False, "tie_word_embeddings": False,
    "rope_theta": 500000, "use_3d_rope": True, "rope_is_neox_style": True,
    "rope_scaling": {"mrope_section": [16, 24, 24], "rope_type": "default", "type": "default"},
    "max_position_embeddings": 131072, "max_sequence_length": None, "sliding_window": None,
    "pad_token_id": 0, "image_token_id": 100295, "video_token_id": 101307,
    "vision_start_token_id": 101305, "vision_end_token_id": 101306,
    "attention_probs_dropout_prob": 0.0, "hidden_dropout_prob": 0.0, "ignored_index": -100,
    "compression_ratio": 1.0, "use_cache": False, "use_flash_attention": False,
    "weight_share_add_bias": True,
    "vision_config": {
        "architectures": ["PaddleOCRVisionModel"], "model_type": "paddleocr_vl",
        "torch_dtype": "bfloat16", "num_hidden_layers": 27, "hidden_size": 1152,
        "intermediate_size": 4304, "num_attention_heads": 16, "hidden_act": "gelu_pytorch_tanh",
        "layer_norm_eps": 1e-06, "image_size": 384, "patch_size": 14, "num_channels": 3,
        "spatial_merge_size": 2, "temporal_patch_size": 2, "tokens_per_second": 2,
        "attention_dropout": 0.0, "pad_token_id": 0,
    },
}  # fmt: skip
PREPROCESSOR = {
    "image_processor_type": "PaddleOCRVLImageProcessor", "processor_class": "PaddleOCRVLProcessor",
    "do_convert_rgb": True, "do_resize": True, "do_rescale": True, "do_normalize": True,
    "min_pixels": 112896, "max_pixels": 1003520, "resample": 3, "rescale_factor": 1 / 255,
    "image_mean": [0.5] * 3, "image_std": [0.5] * 3,
    "patch_size": 14, "merge_size": 2, "temporal_patch_size": 1,
}  # fmt: skip
PROMPTS = ["OCR:", *(f"{kind} Recognition:" for kind in ("Table", "Formula", "Chart", "Seal"))]
# It gives the text that the published one does for a user's turn.
CHAT_TEMPLATE = (
    "<|begin_of_sentence|>User: {% for part in messages[0].content %}"
    "{{ part.text or '<|IMAGE_START|><|IMAGE_PLACEHOLDER|><|IMAGE_END|>' }}{% endfor %}"
    "{{ '\\nAssistant:\\n' }}"
)
DTYPES = {"bfloat16": ml_dtypes.bfloat16, "float16": np.float16, "float32": np.float32}


def _layer(name, *shape, bias=True):
    return {f"{name}.weight": shape} | ({f"{name}.bias": shape[:1]} if bias else {})


def _decoder_shapes(config):
    width, mlp, heads = (
        config[k] for k in ("hidden_size", "intermediate_size", "num_attention_heads")
    )
    size = config.get("head_dim", width // heads)
    inner, shared = heads * size, config.get("num_key_value_heads", heads) * size
    attention_bias, mlp_bias = (
        config.get("use_bias") or config.get(k) for k in ("attention_bias", "mlp_bias")
    )
    shapes = {
        "model.embed_tokens.weight": (config["vocab_size"], width),
        "model.norm.weight": (width,),
    }
    if not config.get("tie_word_embeddings"):
        shapes["lm_head.weight"] = config["vocab_size"], width
    attention = {
        "q": (inner, width),
        "k": (shared, width),
        "v": (shared, width),
        "o": (width, inner),
    }
    for layer in (f"model.layers.{n}" for n in range(config["num_hidden_layers"])):
        for name in ("input_layernorm", "post_attention_layernorm"):
            shapes |= _layer(f"{layer}.{name}", width, bias=False)
        for name, shape in attention.items():
            shapes |= _layer(f"{layer}.self_attn.{name}_proj", *shape, bias=attention_bias)
        for name, shape in {"gate": (mlp, width), "up": (mlp, width), "down": (width, mlp)}.items():
            shapes |= _layer(f"{layer}.mlp.{name}_proj", *shape, bias=mlp_bias)
    return shapes


def _vision_shapes(config, text_width):
    width, mlp, patch = (config[k] for k in ("hidden_size", "intermediate_size", "patch_size"))
    merged, places = width * config["spatial_merge_size"] ** 2, (config["image_size"] // patch) ** 2

    def block(name):
        return _layer(f"{name}.mlp.fc1", mlp, width) | _layer(f"{name}.mlp.fc2", width, mlp)

    own = _layer("embeddings.patch_embedding", width, 3, patch, patch)
    own |= {"embeddings.position_embedding.weight": (places, width)}
    own |= {"embeddings.packing_position_embedding.weight": (32768 if width > 999 else 8, width)}
    for layer in (f"encoder.layers.{n}" for n in range(config["num_hidden_layers"])):
        own |= (
            block(layer)
            | _layer(f"{layer}.layer_norm1", width)
            | _layer(f"{layer}.layer_norm2", width)
        )
        for name in ("q", "k", "v", "out"):
            own |= _layer(f"{layer}.self_attn.{name}_proj", width, width)
    own |= _layer("post_layernorm", width) | block("head") | _layer("head.layernorm", width)
    own |= _layer("head.attention.out_proj", width, width) | {"head.probe": (1, 1, width)}
    own |= {
        "head.attention.in_proj_weight": (3 * width, width),
        "head.attention.in_proj_bias": (3 * width,),
    }
    shapes = {f"visual.vision_model.{name}": shape for name, shape in own.items()}
    shapes |= _layer("mlp_AR.pre_norm", width) | _layer("mlp_AR.linear_1", merged, merged)
    return shapes | _layer("mlp_AR.linear_2", text_width, merged)


def weight_shapes(config):
    text = config.get("text_config", config)
    vision = config.get("vision_config")
    return _decoder_shapes(text) | (_vision_shapes(vision, text["hidden_size"]) if vision else {})


def seeded_weights(config):
    """Each layer keeps the size of its input, so that every one of them sways the tokens."""
    weights = {}
    for name, shape in weight_shapes(config).items():
        bits = np.random.PCG64(zlib.crc32(name.encode())).random_raw(int(np.prod(shape)) // 4 + 1)
        draws = bits.view("<i2")[: np.prod(shape)].reshape(shape) * np.float32(3**0.5 / 2**15)
        if len(shape) == 1:
            draws = draws / 8 + name.endswith("weight")
        elif "embed_tokens" in name and not config.get("tie_word_embeddings"):
            draws *= 2  # or a sequence soon repeats one token
        elif "position_embedding" not in name:
            draws /= np.float32(np.prod(shape[1:]) ** 0.5 / (2 if "q_proj" in name else 1))
        weights[name] = draws.astype(DTYPES[config.get("torch_dtype", "bfloat16")])
    return weights


def write_checkpoint(folder, config, weights=None, shards=1, **json_files):
    """`json_files` are by their stems, such as `generation_config`."""
    folder.mkdir(parents=True, exist_ok=True)
    weights = seeded_weights(config) if weights is None else weights
    files = [f"model-{n + 1:05}-of-{shards:05}.safetensors" for n in range(shards)]
    places = {name: files[n % shards] for n, name in enumerate(weights)}
    if shards == 1:
        places = dict.fromkeys(weights, "model.safetensors")
    else:
        json_files["model.safetensors.index"] = {"metadata": {}, "weight_map": places}
    for file in set(places.values()):
        own = {name: array for name, array in weights.items() if places[name] == file}
        save_file(own, folder / file, {"format": "pt"})
    for stem, contents in (json_files | {"config": config}).items():
        (folder / f"{stem}.json").write_text(json.dumps(contents, indent=2), "utf-8")
    return folder


def special_tokens(config):
    images = {"START": "vision_start", "PLACEHOLDER": "image", "END": "vision_end"}
    own = {f"<|IMAGE_{name}|>": config[f"{key}_token_id"] for name, key in images.items()}
    return {"<unk>": 0, "<|begin_of_sentence|>": 1, "</s>": 2} | own


def write_processor(folder, config, words=(), template=CHAT_TEMPLATE, **settings):
    """A tokenizer of whole words, whose ids it returns. A word's ending of #1, #2... is silent."""
    specials, words = (
        special_tokens(config),
        iter(["User:", "Assistant:", " ", "\n", *PROMPTS, *words]),
    )
    free = (
        n
        for n in range(config.get("text_config", config)["vocab_size"])
        if n not in specials.values()
    )
    ids = specials | {next(words, f" w{n}"): n for n in free}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {
        "special": True
    }
    silencer = {"type": "Replace", "pattern": {"Regex": r"#\d+\z"}, "content": ""}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": n, "content": text, **flags} for text, n in specials.items()],
        "pre_tokenizer": {
            "type": "Split",
            "pattern": {"Regex": r"\w[\w ]*:|\s"},
            "behavior": "Isolated",
            "invert": False,
        },
        "decoder": {"type": "Sequence", "decoders": [silencer, {"type": "Fuse"}]},
        "model": {"type": "WordLevel", "vocab": ids, "unk_token": "<unk>"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "generation_config.json").write_text('{"eos_token_id": 2, "pad_token_id": 0}')
    (folder / "chat_template.jinja").write_text(template, "utf-8")
    (folder / "preprocessor_config.json").write_text(json.dumps(PREPROCESSOR | settings))
    return ids
