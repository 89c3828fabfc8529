"""PaddleOCR-VL's processor, from the files beside its weights: images and prompts in, text out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from oarlock.core.types import INT64, Array
from oarlock.errors import ModelError
from oarlock.formats.checkpoint_files import (
    CHAT_TEMPLATE,
    GENERATION_CONFIG,
    PREPROCESSOR_CONFIG,
    PROCESSOR_CONFIG,
    TOKENIZER,
)
from oarlock.formats.safetensors import json_object
from oarlock.frontends.transformers.prompts import TokenFacts
from oarlock.frontends.transformers.settings import Settings
from oarlock.pipeline.extras import require
from oarlock.pipeline.preprocessing.formula import without_margins
from oarlock.pipeline.preprocessing.patches import Patches

PROMPTS = {
    "text": "OCR:",
    "table": "Table Recognition:",
    "formula": "Formula Recognition:",
    "chart": "Chart Recognition:",
    "seal": "Seal Recognition:",
}
MAX_NEW_TOKENS = 4096
# The tokens that one cycle must fill to count as a fault. Pages have dot leaders and empty cells.
_REPETITION, _REPETITION_IN_TABLES = 256, 2048
_PIXELS = (112_896, 1_003_520)  # as published
_CLIP_MEAN, _CLIP_STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


class Question(NamedTuple):
    rgb: Array
    task: str


@dataclass(frozen=True)
class Processor:
    patches: Patches
    prompts: Mapping[str, list[int]]  # by task, each with one image token
    tokenizer: Any
    facts: TokenFacts
    task: str
    max_new_tokens: int

    def question(self, rgb: Array, task: str | None = None) -> Question:
        task = task or self.task
        return Question(without_margins(rgb) if task == "formula" else rgb, task)

    def feed(self, questions: Sequence[Question]) -> dict[str, Array]:
        images, prompts = [self.patches(each.rgb) for each in questions], []
        for rgb, task in questions:
            own = np.array(self.prompts[task], INT64)
            counts = np.where(own == self.facts.image_token, self.patches.count_tokens(rgb), 1)
            prompts.append(own.repeat(counts))
        lengths = np.array([len(each) for each in prompts])
        mask = np.arange(lengths.max())[::-1] < lengths[:, None]
        ids = np.zeros(mask.shape, INT64)
        ids[mask] = np.concatenate(prompts)
        return {
            "input_ids": ids,
            "attention_mask": mask.astype(INT64),
            "pixel_values": np.concatenate([x.reshape(-1, *x.shape[2:]) for x in images]),
            "image_grid_thw": np.array([(1, *x.shape[:2]) for x in images], INT64),
            "max_new_tokens": np.array([self.max_new_tokens], INT64),
            "repetition_limit": np.array([repetition_limit(task) for _, task in questions]),
        }

    def text(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(tokens), skip_special_tokens=True))


def repetition_limit(task: str) -> int:
    return _REPETITION_IN_TABLES if task in ("table", "chart") else _REPETITION


def read_processor(
    files: Mapping[str, bytes], facts: TokenFacts, task: str, max_new_tokens: int | None
) -> Processor:
    for name in (TOKENIZER, CHAT_TEMPLATE):
        if name not in files:
            raise ModelError(f"reading images needs the model's {name} beside its weights")
    if not facts.ends:
        raise ModelError(
            f"reading images needs the eos_token_id of the model's {GENERATION_CONFIG}"
        )
    tokenizer = read_tokenizer(files[TOKENIZER])
    prompts = {}
    for name, text in _chats(files[CHAT_TEMPLATE]).items():
        prompts[name] = list(tokenizer.encode(text, add_special_tokens=False).ids)
        if prompts[name].count(facts.image_token) != 1:
            raise ModelError(
                f"{CHAT_TEMPLATE} and {TOKENIZER} must give the image token, "
                f"{facts.image_token}, once for an image"
            )
    patches = _patches(_image_settings(files), facts)
    return Processor(patches, prompts, tokenizer, facts, task, max_new_tokens or MAX_NEW_TOKENS)


def read_tokenizer(data: bytes) -> Any:
    tokenizers = require("tokenizers", "reading images with PaddleOCR-VL")
    try:
        tokenizer = tokenizers.Tokenizer.from_str(data.decode("utf-8-sig"))
        # Release 1 added this step. Where transformers is installed, it keeps an earlier one.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:  # Its errors have no class of their own.
        raise ModelError(f"{TOKENIZER} is damaged: {error}") from None


def _chats(template: bytes) -> dict[str, str]:
    """The releases' prompts differ. In the sandbox, a template can call nothing outside itself."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment  # slow to import

    sandbox = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    try:
        chat = sandbox.from_string(template.decode("utf-8-sig"))
        return {
            task: chat.render(
                messages=[
                    {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]}
                ],
                add_generation_prompt=True,
            )
            for task, text in PROMPTS.items()
        }
    except Exception as error:  # A template can raise any.
        raise ModelError(f"{CHAT_TEMPLATE} cannot be used: {error}") from None


def _image_settings(files: Mapping[str, bytes]) -> Settings:
    """Transformers 5 saves them inside the processor's file."""
    joined = json_object(files.get(PROCESSOR_CONFIG, b"{}"), PROCESSOR_CONFIG)
    if "image_processor" in joined:
        return Settings(PROCESSOR_CONFIG, joined["image_processor"])
    if PREPROCESSOR_CONFIG not in files:
        raise ModelError(
            f"reading images needs the model's {PREPROCESSOR_CONFIG} beside its weights"
        )
    return Settings(
        PREPROCESSOR_CONFIG, json_object(files[PREPROCESSOR_CONFIG], PREPROCESSOR_CONFIG)
    )


def _patches(settings: Settings, facts: TokenFacts) -> Patches:
    settings.ignore(["image_processor_type", "processor_class", "do_convert_rgb"])
    settings.ignore(["default_to_square", "data_format"])
    settings.expect(do_resize=True, do_rescale=True, do_normalize=True, temporal_patch_size=1)
    settings.expect(patch_size=facts.patch_size, merge_size=facts.merge_size)
    size = settings.part("size")
    fewest, most = (
        settings.count(name, size.count(edge, size.count(name, default)))
        for name, edge, default in zip(
            ("min_pixels", "max_pixels"), ("shortest_edge", "longest_edge"), _PIXELS
        )
    )
    if fewest > most:
        raise ModelError(f"the image settings ask for {fewest:,} pixels at least, {most:,} at most")
    patches = Patches(
        facts.patch_size,
        facts.merge_size,
        (fewest, most),
        settings.choice("resample", {each.value: each for each in Image.Resampling}, 3),
        settings.number("rescale_factor", 1 / 255),
        _by_channel(settings, "image_mean", _CLIP_MEAN),
        _by_channel(settings, "image_std", _CLIP_STD),
    )
    settings.refuse_unread()
    return patches


def _by_channel(settings: Settings, name: str, default: Sequence[float]) -> tuple[float, ...]:
    match settings.get(name, default):
        case [int() | float(), int() | float(), int() | float()] as numbers:
            return tuple(numbers)
    raise settings.misfit(name, "three numbers")
