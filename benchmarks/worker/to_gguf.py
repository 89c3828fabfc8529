"""python to_gguf.py LLAMA_CPP CHECKPOINT OUT: converts with llama.cpp's own script, to Q8_0."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import sentencepiece


def add_sentencepiece(folder: Path) -> None:
    """For a seeded PaddleOCR-VL. Its prompt takes as many tokens as with tokenizer.json."""
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a seeded model reads no text"]),
        model_prefix=folder / "tokenizer",
        vocab_size=300,
        hard_vocab_limit=False,
        byte_fallback=True,
        user_defined_symbols=["User:", "OCR:", "Assistant:"],
    )
    added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    own = {each["content"]: each["id"] for each in added if "IMAGE" in each["content"]}
    (folder / "added_tokens.json").write_text(json.dumps(own))
    (folder / "tokenizer_config.json").write_text(json.dumps({"add_prefix_space": False}))


def main(llama_cpp: Path, checkpoint: Path, out: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for file in checkpoint.iterdir():
            Path(scratch, file.name).symlink_to(file.resolve())
        parts = {"model": []}
        if (checkpoint / "preprocessor_config.json").exists():
            add_sentencepiece(Path(scratch))
            parts = {"mmproj": ["--mmproj"], **parts}
        out.mkdir(exist_ok=True)
        for name, flags in parts.items():
            script, target = llama_cpp / "convert_hf_to_gguf.py", out / f"{name}.gguf"
            command = [script, scratch, "--outtype", "q8_0", "--outfile", target, *flags]
            subprocess.run([sys.executable, *command], check=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
