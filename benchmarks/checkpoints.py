"""The checkpoints and the regions that generation is measured on."""

import sys
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from PIL import Image

from .contest import Contest
from .environments import OWN, ROOT, variables
from .process import Worker, run_command

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Headings, lines and paragraphs at 150 dpi, in whole tokens so that every engine gets as many.
_REGIONS = [(672, 168)] * 3 + [(448, 252), (504, 224), (336, 336), (672, 196), (672, 224)]
_REGIONS += [(672, 280), (672, 336), (672, 448), (560, 560)]


def seeded_vl(args: Namespace) -> Path:
    """PaddleOCR-VL at its published size."""
    sys.path.append(str(ROOT / "tools"))
    from seeded_checkpoints import PUBLISHED, write_checkpoint, write_processor

    folder = args.work / "PaddleOCR-VL-seeded"
    if not (folder / "preprocessor_config.json").exists():
        write_processor(write_checkpoint(folder, PUBLISHED), PUBLISHED)
    return folder


def smollm2() -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(SMOLLM2, allow_patterns=["*.json", "*.safetensors"]))


def tokens_of(texts: list[str]) -> list[list[int]]:
    """By SmolLM2's tokenizer."""
    from oarlock.pipeline.configuration.processor import read_tokenizer

    tokenizer = read_tokenizer((smollm2() / "tokenizer.json").read_bytes())
    return [list(tokenizer.encode(text).ids) for text in texts]


def chat_tokens(request: str) -> list[int]:
    return tokens_of([f"<|im_start|>user\n{request}<|im_end|>\n<|im_start|>assistant\n"])[0]


def regions(args: Namespace) -> list[str]:
    """Twelve, cut from real pages."""
    pages, paths = sorted((args.pages / "books").glob("*.tiff")), []
    for number, (width, height) in enumerate(_REGIONS):
        page = Image.open(pages[number % len(pages)]).convert("RGB").reduce(2)
        paths.append(str(args.work / f"region-{number}.png"))
        page.crop((40, 120, 40 + width, 120 + height)).save(paths[-1])
    return paths


def start(
    args: Namespace, contest: Contest, engine: str, folder: Path, threads: int, stack: ExitStack
) -> tuple[Worker, int]:
    """A worker for an engine such as "oarlock int8", and the process that holds its model."""
    (name, precision), environments = engine.lower().split(), contest.engines.environments
    options: dict[str, object] = {"folder": folder, "threads": threads, "precision": precision}
    if name == "llama.cpp":
        converted = args.work / f"{folder.name}-gguf"
        if not (converted / "model.gguf").exists():
            script, python = ROOT / "benchmarks/worker/to_gguf.py", environments.python("torch")
            run_command(python, script, args.llama_cpp, folder, converted)
        server = args.llama_cpp / "build/bin/llama-server"
        options = {"folder": converted, "threads": threads, "server": server}
    python = environments.python("torch" if name == "transformers" else OWN)
    worker = stack.enter_context(Worker([python], variables(threads)))
    return worker, worker.call("load_generator", name=name, options=options)
