"""Records what transformers gives for the seeded checkpoints of tests/frontends/transformers.

Run it with a Python that has torch, transformers, pillow and ml_dtypes.
"""

import tempfile
from pathlib import Path

import numpy as np

from seeded_checkpoints import PREPROCESSOR, PUBLISHED, write_checkpoint

RECORDED = Path(__file__).parents[1] / "tests/frontends/transformers/recorded.npz"
IMAGE = 90
_IDS = {"image_token_id": IMAGE, "vision_start_token_id": 91, "vision_end_token_id": 92}
_LLAMA = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "vocab_size": 96}
_LLAMA |= {"num_hidden_layers": 2, "hidden_size": 48, "intermediate_size": 70}
_VISION = {"num_hidden_layers": 2, "hidden_size": 72, "intermediate_size": 50}
SMALL_VL = PUBLISHED | _IDS | {"vocab_size": 96, "num_hidden_layers": 2, "hidden_size": 40}
SMALL_VL |= {"intermediate_size": 72, "video_token_id": 93}
SMALL_VL["vision_config"] = PUBLISHED["vision_config"] | _VISION | {"num_attention_heads": 1}
CONFIGS = {
    "as_published": SMALL_VL,
    "unusual_vl": SMALL_VL | {
        "torch_dtype": "float16", "use_bias": True, "tie_word_embeddings": True, "head_dim": 20,
        "num_attention_heads": 3, "num_key_value_heads": 1, "rope_theta": 100, "hidden_act": "gelu",
        "rope_scaling": {"mrope_section": [1, 4, 3, 2], "rope_type": "default"},
        "vision_config": SMALL_VL["vision_config"] | {
            "num_attention_heads": 6, "patch_size": 5, "image_size": 23, "spatial_merge_size": 3,
            "hidden_act": "relu", "layer_norm_eps": 0.1,
        },
    },
    "llama": _LLAMA | {"num_attention_heads": 4},
    "llama3": _LLAMA | {
        "num_attention_heads": 6, "num_key_value_heads": 3, "head_dim": 32, "rope_theta": 500.0,
        "torch_dtype": "float32", "attention_bias": True, "eos_token_id": [2, 7, 30],
        "rope_scaling": {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0,
                         "high_freq_factor": 4.0, "original_max_position_embeddings": 64},
    },
    "stretched_llama": _LLAMA | {
        "num_attention_heads": 2, "mlp_bias": True, "tie_word_embeddings": True, "pad_token_id": 5,
        "rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 50.0},
    },
}  # fmt: skip
# Heights and widths: tiny, thin, rounded to even, and above the most pixels. None shrinks mainly
# in height, for which Pillow 13 gives other pixels than earlier releases.
IMAGE_SIZES = [(9, 40), (30, 1500), (378, 350), (1300, 900)]


def inputs_for(config):
    """Three prompts, padded on the left. With images, they have two, none and one."""
    random, vision = np.random.RandomState(0), config.get("vision_config")
    prompts, inputs = [list(random.randint(8, 88, n)) for n in (9, 40, 3)], {}
    if vision:
        merge, patch, grids = (
            vision["spatial_merge_size"],
            vision["patch_size"],
            [(2, 5), (1, 1), (6, 5)],
        )
        for (number, place), (rows, columns) in zip([(0, 1), (0, -1), (2, 0)], grids):
            prompts[number][place:place] = [91, *[IMAGE] * (rows * columns), 92]
        inputs["image_grid_thw"] = np.array([(1, r * merge, c * merge) for r, c in grids])
        count = inputs["image_grid_thw"].prod(axis=1).sum()
        inputs["pixel_values"] = random.uniform(-1, 1, (count, 3, patch, patch)).astype("float32")
    longest = max(map(len, prompts))
    mask = np.array([[0] * (longest - len(each)) + [1] * len(each) for each in prompts])
    inputs |= {"input_ids": np.zeros_like(mask), "attention_mask": mask}
    inputs["input_ids"][mask == 1] = np.concatenate(prompts)
    return inputs | (
        {"mm_token_type_ids": (inputs["input_ids"] == IMAGE).astype(int)} if vision else {}
    )


def noisy_image(size):
    return np.random.RandomState(size[0]).randint(0, 256, (*size, 3), "uint8")


def main():
    import torch
    import transformers

    recorded = {}
    for name, config in CONFIGS.items():
        with tempfile.TemporaryDirectory() as folder:
            kind = getattr(transformers, config["architectures"][0])
            model = kind.from_pretrained(
                write_checkpoint(Path(folder), config), dtype=torch.float32
            )
        inputs = {key: torch.tensor(array) for key, array in inputs_for(config).items()}
        settings = {"output_logits": True, "return_dict_in_generate": True, "use_cache": True}
        made = model.generate(**inputs, max_new_tokens=40, **settings)
        recorded[f"{name} tokens"] = made.sequences[:, inputs["input_ids"].shape[1] :].numpy()
        recorded[f"{name} logits"] = made.logits[0].numpy()
    processor = transformers.PaddleOCRVLImageProcessorPil(**PREPROCESSOR)
    for size in IMAGE_SIZES:
        made = processor(noisy_image(size), return_tensors="np")
        recorded[f"{size} grid"] = made["image_grid_thw"]
        recorded[f"{size} pixels"] = made["pixel_values"].ravel()[::997]
    np.savez_compressed(RECORDED, **recorded)


if __name__ == "__main__":
    main()
