"""A model with its input, and the places that they come from."""

import hashlib
import importlib
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .environments import Environments
from .process import SCRIPTS, run_command

Shapes = Mapping[str, Sequence[int]]
Feed = Mapping[str, np.ndarray]

QUANTIZED: dict[str, Shapes] = {
    "mobilenetv1_025_quant": {"inputs": (1, 3, 224, 224)},
    "ppocrv3_det_slim": {"x": (1, 3, 640, 640)},
    "nb_ppocr_det_slim": {"x": (1, 3, 640, 640)},
    "nb_ppocr_rec_slim": {"x": (1, 3, 32, 320)},
}


@dataclass(frozen=True)
class Job:
    """A model's folder, and an .npz file of inputs in which `x.lod` holds the offsets of `x`."""

    folder: Path
    feed: Path

    @cached_property
    def program(self) -> Path:
        for pattern in ("*.pdmodel", "__model__", "inference.json", "model.json", "*.json", "*.nb"):
            for path in sorted(self.folder.glob(pattern)):
                return path
        raise SystemExit(f"{self.folder} holds no Paddle program")

    @cached_property
    def params(self) -> Path | None:
        names = (self.program.with_suffix(".pdiparams").name, "params", "__params__")
        return next((self.folder / n for n in names if (self.folder / n).exists()), None)

    @cached_property
    def shapes(self) -> Shapes:
        with np.load(self.feed) as arrays:
            return {name: arrays[name].shape for name in arrays}

    @property
    def heading(self) -> dict[str, str]:
        """The first cells of a table's row."""
        shape = "\u00d7".join(map(str, max(self.shapes.values(), key=len)))
        return {
            "Model": self.folder.name.removesuffix("-pdmodel").removesuffix("-pir"),
            "Input": shape,
        }

    @cached_property
    def model_digest(self) -> str:
        digest = hashlib.sha256()
        for path in sorted(self.folder.iterdir()):
            if path.is_file() and path.suffix != ".npz":
                digest.update(path.read_bytes())
        return digest.hexdigest()[:16]

    @cached_property
    def digest(self) -> str:
        return f"{self.model_digest}-{hashlib.sha256(self.feed.read_bytes()).hexdigest()[:16]}"


def corpus_job(corpus: Path, name: str, shapes: Shapes, work: Path) -> Job:
    """A corpus model, fed its first sample repeated or cut to the given shapes."""
    feed = next(corpus_feeds(corpus, name, shapes))
    folder = lay_out(corpus, name, work)
    # Other runs may be reading this folder, with these shapes or others.
    sizes = "-".join("x".join(map(str, array.shape)) for array in feed.values())
    scratch = folder / f"input.{os.getpid()}.npz"
    np.savez(scratch, **feed)
    return Job(folder, scratch.replace(folder / f"input-{sizes}.npz"))


def corpus_feeds(corpus: Path, name: str, shapes: Shapes) -> Iterator[dict[str, np.ndarray]]:
    for sample in corpus_case(corpus, name).samples():
        yield {key: _tile(a, shapes.get(key, a.shape)) for key, a in sample.inputs.items()}


def save_feeds(feeds: Iterable[Feed], folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, feed in enumerate(feeds):
        paths.append(folder / f"sample{number}.npz")
        np.savez(paths[-1], **feed)
    return paths


def chosen(names: Iterable[str], parts: Sequence[str]) -> list[str]:
    """The names that hold one of `parts`, or all if there are no parts."""
    names = list(names)
    for part in parts:
        if not any(part in name for name in names):
            raise SystemExit(f"{part} is in none of {', '.join(names)}")
    return [name for name in names if not parts or any(part in name for part in parts)]


def corpus_case(corpus: Path, name: str) -> Any:
    # The corpus brings its own reader, since most of its weights are stored as seeds.
    if not (corpus / "corpus.py").exists():
        raise SystemExit(f"{corpus} is not the model corpus; give its folder with --corpus")
    if str(corpus) not in sys.path:
        sys.path.append(str(corpus))
    for folder in corpus.glob(f"*/{name}"):
        return importlib.import_module("corpus").Case(folder)
    raise SystemExit(f"the corpus has no model named {name}")


def l2_limit_of(corpus: Path, name: str) -> float | None:
    """The error that the corpus allows a quantized model."""
    limit: float | None = corpus_case(corpus, name).meta.get("l2_tolerance")
    return limit


def lay_out(corpus: Path, name: str, work: Path) -> Path:
    folder = work / name
    if not folder.exists():
        corpus_case(corpus, name).lay_out(scratch_for(folder)).rename(folder)
    return folder


def built_job(environments: Environments, work: Path, *configuration: str) -> Job:
    """A synthetic model from worker/build_models.py."""
    folder = work / "-".join(configuration)
    if not folder.exists():
        scratch = scratch_for(folder)
        run_command(
            environments.python("paddle18"), SCRIPTS / "build_models.py", scratch, *configuration
        )
        scratch.rename(folder)
    return Job(folder, folder / "input.npz")


def random_job(folder: Path, shapes: Shapes, work: Path) -> Job:
    """Any model, fed seeded random numbers; a dynamic first dim is taken as 1."""
    import oarlock

    inputs = oarlock.load(folder).inputs
    if unknown := set(shapes) - {spec.name for spec in inputs}:
        raise SystemExit(f"the model has no input named {min(unknown)}")
    rng = np.random.default_rng(0)
    feed: dict[str, Any] = {}
    for spec in inputs:
        if spec.lod_level:
            raise SystemExit(f"{spec.name} is ragged: give it and {spec.name}.lod with --input")
        dims = [
            dim if isinstance(dim, int) and dim >= 0 else None for dim in spec.dims or [None] * 2
        ]
        if spec.name not in shapes and None in dims[1:]:
            raise SystemExit(f"{spec.name} has no fixed shape: give --shape {spec.name}=...")
        shape = shapes.get(spec.name) or [1 if dim is None else dim for dim in dims]
        # 0 and 1 are valid as ids, types and masks alike.
        feed[spec.name] = rng.uniform(0, 2, shape).astype(spec.dtype)
    np.savez(work / "random-input.npz", **feed)
    return Job(folder, work / "random-input.npz")


def _tile(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    return array[np.ix_(*(np.arange(new) % old for new, old in zip(shape, array.shape)))]


def scratch_for(folder: Path) -> Path:
    scratch = folder.with_name(folder.name + ".partial")
    shutil.rmtree(scratch, ignore_errors=True)
    return scratch
