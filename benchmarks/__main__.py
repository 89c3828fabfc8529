"""python -m benchmarks COMMAND: parse the flags, measure, print and save."""

import argparse
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from . import (
    accuracy,
    behavior,
    c_library,
    control_flow,
    conversion,
    documents,
    dynamic_int8,
    dynamic_int8_accuracy,
    first_results,
    generation,
    generation_accuracy,
    int8,
    latency,
    ocr_page,
    onnx_models,
    precisions,
    quantize,
    quantize_accuracy,
    revision,
    scaling,
    serving,
    serving_limits,
    serving_memory,
    shipped,
    startup,
    streams,
)
from .chart import bar_chart
from .checkouts import LATEST_RELEASE
from .contest import Contest
from .engines import DEFAULT_ENGINES, OARLOCK, TITLES, Engines
from .environments import ROOT, Environments, Failure
from .machine import describe_machine, heading
from .pages import cells, exports
from .pages import contest as pages
from .report import Report

BUILD = ROOT / "build" / "benchmarks"
SHARED = ROOT.parent / "shared"
Benchmark = Callable[[argparse.Namespace, Contest], Report]


def main() -> None:
    args = _parser().parse_args()
    for folder in (args.work, args.out):
        folder.mkdir(parents=True, exist_ok=True)
    environments = Environments(args.envs)
    contest = Contest(Engines(environments, args.work), args.rounds, args.seconds, args.fastest_run)
    try:
        report = args.benchmark(args, contest)
    except Failure as failure:
        sys.exit(str(failure))
    settings = {k: v for k, v in vars(args).items() if isinstance(v, str | int | float | list)}
    machine = describe_machine(environments)
    report.heading = heading(machine)
    report.save(args.out / args.command, {**machine, "settings": settings})
    if args.command == "suite":
        chart = bar_chart(report.rows, machine["processor"])
        (args.out / "suite.svg").write_text(chart, "utf-8")
    print(report.markdown())
    sys.exit(1 if report.alarms or report.faults("Oarlock") else 0)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Time Oarlock and peers.")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, benchmark: Benchmark, rounds: int) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=benchmark.__doc__, description=benchmark.__doc__)
        sub.set_defaults(benchmark=benchmark)
        _add_common_flags(sub, rounds)
        return sub

    model, suite = command("model", latency.model, 7), command("suite", latency.suite, 7)
    model.add_argument("folder", type=Path)
    model.add_argument("--input", type=Path, help="an .npz file of inputs (default: random)")
    model.add_argument("--shape", type=_shape, action="append", default=[], help="x=1,3,224,224")
    wide = command("wide", latency.wide, 5)
    heavy = command("memory", startup.memory, 1)
    earlier = command("revision", revision.revision, 20)
    earlier.add_argument(
        "--against",
        default=LATEST_RELEASE,
        help=f"a git revision or a checkout's folder ({LATEST_RELEASE})",
    )
    earlier.set_defaults(seconds=0.04)
    reduced = command("precisions", precisions.precisions, 9)
    integer = command("int8", int8.int8, 15)
    own = command("quantize", quantize.speed, 9)
    dynamic = command("dynamic-int8", dynamic_int8.speed, 9)
    trained = command("dynamic-int8-accuracy", dynamic_int8_accuracy.accuracy, 1)
    crowd = command("crowd", behavior.crowd, 11)
    for sub, peers, known in [
        (reduced, precisions.PEERS, [name for name in TITLES if not name.startswith(OARLOCK)]),
        (integer, int8.PEERS, int8.PEERS),
        (own, int8.PEERS, int8.PEERS),
        (dynamic, dynamic_int8.PEERS, dynamic_int8.PEERS),
    ]:
        purpose = f"of {','.join(known)}; '' for none (default: {','.join(peers)})"
        sub.add_argument("--peers", type=_some_of(known), default=peers, help=purpose)
    published = command("onnx", onnx_models.published, 15)
    command("round-trip", onnx_models.round_trip, 20).add_argument(
        "rows", nargs="*", help=f"of {', '.join(latency.SUITE)} (default: PP-OCRv4's two)"
    )
    command("onnx-page", onnx_models.page, 5).add_argument("image", type=Path, nargs="?")
    fresh = command("first-results", first_results.first_results, 7)
    from_c = command("c-library", c_library.speed, 15)
    by_model = suite, wide, heavy, earlier, reduced, integer, own, dynamic, crowd, published
    for sub in (*by_model, fresh, from_c, command("shipped", shipped.speed, 6)):
        sub.add_argument("rows", nargs="*", help="parts of model names (default: all)")
    for sub in (model, suite, wide, reduced):
        sub.add_argument("--dynamic-shapes", action="store_true", help="do not fix peers' shapes")
    varying = command("streams", streams.streams, 10)
    for sub in (model, suite, wide, heavy, varying, command("startup", startup.startup, 3)):
        names = ",".join(TITLES)
        sub.add_argument(
            "--engines", type=_some_of(TITLES), default=DEFAULT_ENGINES, help=f"of {names}"
        )
    for name, benchmark, count, of_what in [
        ("sizes", scaling.sizes, 400, "different sizes"),
        ("soak", scaling.soak, 2000, "runs"),
        ("op-count", scaling.op_count, 50_000, "ops in the longer program"),
        ("drop", behavior.drop, 30, "times to load the model"),
        ("accuracy", accuracy.accuracy, 400, "lines of text"),
        ("quantize-accuracy", quantize_accuracy.accuracy, 400, "lines of text"),
        ("serve-soak", serving.soak, 10_000, "requests"),
        ("quantize-cost", quantize_accuracy.cost, 64, "lines in the smaller folder"),
    ]:
        sub = command(name, benchmark, 3)
        sub.add_argument("--count", type=_positive, default=count, help=f"{of_what} ({count})")
    command("interrupt", behavior.interrupt, 5)
    command("lac", control_flow.lac, 7)
    command("loops", control_flow.loops, 3)
    command("ifelse", control_flow.if_else, 9)
    command("convert", conversion.convert, 5)
    command("pdmodel", conversion.pdmodel, 7)
    command("page", ocr_page.page, 3).add_argument("image", type=Path, nargs="?")
    command("page-text", documents.speed, 7).add_argument("image", type=Path, nargs="?")
    scored, long = command("pages", pages.pages, 1), command("page-growth", pages.growth, 3)
    scored.add_argument("rows", nargs="*", help="kinds of page (default: all)")
    counted = command("table-cells", cells.cells, 1)
    boxes, readable = (
        command("word-boxes", exports.word_boxes, 1),
        command("searchable-pdf", exports.searchable, 1),
    )
    readable.add_argument("--step", type=_positive, default=1, help="take every Nth page")
    typed, flat = (
        command("text-layer", exports.text_layer, 1),
        command("export-memory", exports.memory, 1),
    )
    for sub, count in ((typed, 100), (flat, 1000)):
        sub.add_argument("--count", type=_positive, default=count, help=f"pages ({count})")
    generating = command("vl", generation.page, 3), command("decoding", generation.decoding, 5)
    for sub in generating:
        sub.add_argument("rows", nargs="*", help="parts of engines' names (default: all)")
        sub.add_argument("--llama-cpp", type=_folder, help="its source, with a build in build/")
    generating += (command("vl-accuracy", generation_accuracy.accuracy, 1),)
    for sub in (scored, long, counted, boxes, readable, typed, flat, trained, *generating):
        purpose = "folder of pages with ground truth"
        sub.add_argument("--pages", type=_folder, default=SHARED / "pages", help=purpose)
    command("page-errors", documents.errors, 1)
    served = command("serve", serving.throughput, 5)
    served.add_argument("rows", nargs="*", help="parts of workloads' names (default: all)")
    served.set_defaults(seconds=2.0)
    command("serve-memory", serving_memory.beside_run, 1)
    scan = command("serve-scan", serving_memory.long_scan, 1)
    scan.add_argument("--count", type=_positive, default=100, help="pages (100)")
    scan.add_argument("--models", default="tiny", help="as for oarlock ocr (tiny)")
    scan.add_argument("--pages", type=_folder, default=SHARED / "pages", help="scanned pages")
    worst = command("serve-limits", serving_limits.limits, 1)
    worst.add_argument("rows", nargs="*", help="parts of requests' names (default: all)")
    worst.add_argument("--clients", type=_positive, default=1, help="send each at once (1)")
    return parser


def _add_common_flags(parser: argparse.ArgumentParser, rounds: int) -> None:
    for flag, default, purpose in [
        ("--envs", BUILD / "envs", "the peers' virtual environments"),
        ("--work", BUILD / "work", "models, inputs and Paddle's outputs, kept between runs"),
        ("--out", BUILD, "results"),
        ("--corpus", SHARED / "corpus", "the model corpus"),
    ]:
        parser.add_argument(flag, type=_folder, default=default, help=f"folder of {purpose}")
    parser.add_argument("--threads", type=_counts, default=[1, 2], help="default: 1,2")
    parser.add_argument("--rounds", type=_positive, default=rounds, help=f"default: {rounds}")
    parser.add_argument("--seconds", type=float, default=0.1, help="an engine's turn in a round")
    parser.add_argument("--fastest-run", action="store_true", help="report it, not the median")


def _folder(text: str) -> Path:
    return Path(text).resolve()


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("expected 1 or more")
    return int(text)


def _counts(text: str) -> list[int]:
    return [_positive(part) for part in text.split(",")]


def _shape(text: str) -> tuple[str, list[int]]:
    name, _, dims = text.rpartition("=")
    return name, _counts(dims)


def _some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = text.split(",") if text else []
        if unknown := set(names) - set(known):
            raise argparse.ArgumentTypeError(f"{min(unknown)} is not one of {', '.join(known)}")
        return names

    return parse


if __name__ == "__main__":
    main()
