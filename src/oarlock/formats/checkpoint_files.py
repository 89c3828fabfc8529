"""The names of a transformers checkpoint's files, and how to tell a folder that holds one."""

from __future__ import annotations

import json

from oarlock import limits
from oarlock.formats.files import Folder

CONFIG, GENERATION_CONFIG = "config.json", "generation_config.json"
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
TOKENIZER, CHAT_TEMPLATE = "tokenizer.json", "chat_template.jinja"
PREPROCESSOR_CONFIG, PROCESSOR_CONFIG = "preprocessor_config.json", "processor_config.json"
PROCESSOR_FILES = (TOKENIZER, CHAT_TEMPLATE, PREPROCESSOR_CONFIG, PROCESSOR_CONFIG)
FAMILIES = {"paddleocr_vl": "PaddleOCR-VL", "llama": "Llama"}  # by `model_type`


def has_checkpoint(folder: Folder) -> bool:
    return folder.has(CONFIG) and (folder.has(WEIGHTS) or folder.has(INDEX))


def names_a_family(folder: Folder) -> bool:
    """Whether its `config.json` is for one of `FAMILIES`."""
    if not folder.has(CONFIG) or len(data := folder.open(CONFIG).data) > limits.PROGRAM_BYTES.value:
        return False
    try:
        return json.loads(bytes(data))["model_type"] in FAMILIES
    except (ValueError, LookupError, TypeError, RecursionError):  # It is some other program's.
        return False
