"""What `oarlock quantize` costs in accuracy, beside the peers; and its time and memory."""

import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock, patch

import numpy as np
from PIL import Image

from .accuracy import dictionary
from .contest import Contest, outputs_of
from .drawn_lines import drawn_lines
from .engines import OPENVINO_DEFAULT, Setup, file_setups
from .environments import OWN, ROOT, Failure, variables
from .int8 import quantized_by
from .latency import suite_job
from .models import Job
from .onnx_models import published_file
from .quantize import float_onnx, run_quantize
from .report import Report, Row

CALIBRATION_LINES, CALIBRATION_PAGES, CALIBRATION_SEED = 64, 16, 1
QUANTIZERS = {OPENVINO_DEFAULT: "NNCF", "onnxruntime": "ONNX Runtime"}
MODES = {"Oarlock": [], "Oarlock, all layers": ["--all-layers"]}
NARROW_IMAGES, FRESH_SHAPES = 40, 1200
SAME_LINE = 0.7  # intersection over union


def accuracy(args: Namespace, contest: Contest) -> Report:
    """Read worn lines and find a page's lines in int8, beside the peers' quantizers."""
    from oarlock import load
    from oarlock.pipeline.configuration.overrides import choose_configuration
    from oarlock.pipeline.options import PipelineOptions

    report = Report(
        f"Percentage of characters right on {args.count} drawn, blurred and noisy lines, after "
        f"calibration on {CALIBRATION_LINES} others. For detection, how many of float32's lines on "
        f"page.png are found, after calibration on {CALIBRATION_PAGES} pages of drawn lines. "
        f"For the example model, the percentage of {FRESH_SHAPES} new images of all classes that "
        "are classified rightly, after calibration on narrow samples."
    )
    v4, detector = suite_job(args, "ppocrv4_rec"), suite_job(args, "ppocrv4_det")
    wordings, lines = zip(*drawn_lines(args.count))
    calibration = [line for _, line in drawn_lines(CALIBRATION_LINES, CALIBRATION_SEED)]
    for name, model, labels in [
        ("ppocrv4_rec", v4.folder, dictionary(contest.engines.environments)),
        ("ppocrv6_rec", published_file(contest, "ppocrv6_rec"), None),
    ]:
        configuration = choose_configuration(
            load(model), PipelineOptions(task="text", labels=labels)
        )
        row: Row = {"Model": name}
        for title, setup in _entrants(
            args, contest, name, model, v4, "text", configuration, calibration
        ):
            records = _decoded(contest, setup, configuration, lines)
            row[title] = f"{_share_right(records, wordings):.2f}"
        report.add(row)

    configuration = choose_configuration(load(detector.folder), PipelineOptions(task="text-boxes"))
    page = np.asarray(Image.open(args.corpus / "page.png").convert("RGB"))
    entrants = _entrants(
        args,
        contest,
        "ppocrv4_det",
        detector.folder,
        detector,
        "text-boxes",
        configuration,
        [*_pages()],
    )
    found = {
        title: _decoded(contest, way, configuration, [page])[0]["lines"] for title, way in entrants
    }
    counts = {title: count_found(found["float32"], boxes) for title, boxes in found.items()}
    report.add({"Model": "ppocrv4_det", **counts})
    for row in _narrow_rows(args, contest):
        report.add(row)
    return report


def _narrow_rows(args: Namespace, contest: Contest) -> Iterator[Row]:
    from oarlock import load
    from oarlock.pipeline.configuration.overrides import choose_configuration
    from oarlock.pipeline.options import PipelineOptions

    model, random = ROOT / "examples" / "shapes", np.random.default_rng(CALIBRATION_SEED)
    with patch.dict(sys.modules, paddle=MagicMock()):  # Drawing needs none of it.
        training = runpy.run_path(str(model / "train.py"))

    def drawn(labels: Sequence[str]) -> list[np.ndarray]:
        return [np.asarray(training["draw"](label, 96, random)) for label in labels]

    truths = np.resize(training["LABELS"], FRESH_SHAPES).tolist()
    fresh, configuration = drawn(truths), choose_configuration(load(model), PipelineOptions())
    job = Job(model, args.work / "shapes.npz")
    np.savez(job.feed, **configuration.feed(configuration.preprocess(fresh[0]), ["x"]))
    sample = Image.open(model / "sample.png")
    for name, images in {
        "shapes-rotations": [np.asarray(sample.rotate(angle)) for angle in range(0, 360, 10)],
        "shapes-red-squares": drawn(["red square"] * NARROW_IMAGES),
    }.items():
        row: Row = {"Model": name}
        for title, setup in _entrants(
            args, contest, name, model, job, "classes", configuration, images
        ):
            found = [
                x["classes"][0]["label"] for x in _decoded(contest, setup, configuration, fresh)
            ]
            row[title] = f"{100 * np.mean(np.equal(found, truths)):.2f}"
        yield row


def _entrants(
    args: Namespace,
    contest: Contest,
    name: str,
    model: Path,
    job: Job,
    task: str,
    configuration: Any,
    images: Sequence[np.ndarray],
) -> Iterator[tuple[str, Setup]]:
    """`job` gives each engine its first input."""
    yield "float32", Setup(job, OWN, "oarlock", {"path": model})
    with tempfile.TemporaryDirectory() as scratch:
        samples, small = Path(scratch, "samples"), Path(scratch, f"int8{model.suffix}")
        _save_images(images, samples)
        for title, flags in MODES.items():
            layers = run_quantize(model, samples, small, "--task", task, *flags)["layers"]
            count = sum(layer["left_because"] is None for layer in layers)
            print(f"{name}, {title}: {count} of {len(layers)} layers in int8", file=sys.stderr)
            yield title, Setup(job, OWN, "oarlock", {"path": small})
    source = float_onnx(model, args.work / f"{name}-free.onnx", {})
    for peer, title in QUANTIZERS.items():
        feeds = (configuration.feed(configuration.preprocess(image), ["x"]) for image in images)
        path = quantized_by(contest, peer, source, feeds, args.work / f"{name}-drawn-by-{peer}")
        yield title, next(file_setups(peer, job, path, fixed_shapes=False))


def _save_images(images: Sequence[np.ndarray], folder: Path) -> None:
    folder.mkdir()
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{number:04}.png")


def _pages() -> Iterator[np.ndarray]:
    lines = drawn_lines(100 * CALIBRATION_PAGES, CALIBRATION_SEED)
    for number in range(CALIBRATION_PAGES):
        page, top = Image.new("RGB", (640, 640), (255 - 4 * number,) * 3), 10
        while top < page.height - 60:
            _, line = next(lines)
            page.paste(Image.fromarray(line), (top * 7 % 200, top))
            top += len(line) + 12
        yield np.asarray(page)


def _decoded(
    contest: Contest, setup: Setup, configuration: Any, images: Sequence[np.ndarray]
) -> list[dict[str, Any]]:
    records = []
    with ExitStack() as stack:
        feed = Path(stack.enter_context(tempfile.TemporaryDirectory()), "feed.npz")
        worker = contest.enter_unchecked(setup, 1, stack).worker
        assert worker
        for image in images:
            frame = configuration.preprocess(image)
            np.savez(feed, **configuration.feed(frame, ["x"]))
            worker.call("set_feed", path=feed)
            records.append(configuration.postprocessor(outputs_of(worker), frame))
    return records


def _share_right(records: Sequence[dict[str, Any]], wordings: Sequence[str]) -> float:
    from rapidfuzz.distance import Levenshtein

    # The models often read a margin as a space.
    wrong = sum(map(Levenshtein.distance, (record["text"].strip() for record in records), wordings))
    return 100 * (1 - wrong / sum(map(len, wordings)))


def count_found(
    wanted: Sequence[dict[str, Any]],
    lines: Sequence[dict[str, Any]],
    least_overlap: float = SAME_LINE,
) -> int:
    def overlap(first: np.ndarray, second: np.ndarray) -> float:
        sides = np.minimum(first.max(0), second.max(0)) - np.maximum(first.min(0), second.min(0))
        common = sides.clip(0).prod()
        return float(common / (np.ptp(first, 0).prod() + np.ptp(second, 0).prod() - common))

    ours, theirs = ([np.array(line["corners"]) for line in side] for side in (lines, wanted))
    return sum(any(overlap(box, other) >= least_overlap for other in ours) for box in theirs)


def cost(args: Namespace, contest: Contest) -> Report:
    """Measure the time and the memory of quantizing PP-OCRv4 recognition on few and many lines."""
    report = Report("The whole command, with default settings.")
    model = suite_job(args, "ppocrv4_rec").folder
    for count in (args.count, 10 * args.count):
        with tempfile.TemporaryDirectory() as scratch:
            samples = Path(scratch, "samples")
            _save_images([line for _, line in drawn_lines(count, CALIBRATION_SEED)], samples)
            command = [sys.executable, "-m", "oarlock", "quantize", model, samples, "--json"]
            command += ["--task", "text", "-o", Path(scratch, "int8")]
            command += ["--threads", str(max(args.threads))]
            start = time.perf_counter()
            child = subprocess.Popen(command, stdout=subprocess.PIPE, env=variables())
            with child.stdout:
                printed = child.stdout.read()
            _, child.returncode, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - start
        if child.returncode:
            raise Failure(f"oarlock quantize failed on {count} lines")
        gains = json.loads(printed)
        row = {"Lines": count, "Seconds": seconds, "Peak MB": usage.ru_maxrss // 1024}
        report.add(row | {"Result's speed over float32": gains["float_ms"] / gains["int8_ms"]})
    return report
