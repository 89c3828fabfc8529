"""The engines that can be timed, and how each is given a model."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .environments import OWN, Environments, Failure, variables
from .models import Job
from .process import Worker, run_command

OARLOCK, OARLOCK_BFLOAT16, OPENVINO_DEFAULT = "oarlock", "oarlock-bfloat16", "openvino-default"
OARLOCK_INT8 = "oarlock-int8"
TITLES = {
    OARLOCK: "Oarlock",
    OARLOCK_BFLOAT16: "Oarlock bfloat16",
    OARLOCK_INT8: "Oarlock int8",
    "paddle33": "Paddle 3.3 oneDNN",
    "paddle26": "Paddle 2.6 oneDNN",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    OPENVINO_DEFAULT: "OpenVINO as installed",
    "paddle33-plain": "Paddle 3.3",
    "paddle26-plain": "Paddle 2.6",
    "paddle18-plain": "Paddle 1.8",
}
DEFAULT_ENGINES = [OARLOCK, "paddle33", "paddle26", "onnxruntime", "openvino"]
# One rounding to bfloat16 is up to 0.4% off, and a deep network adds up many of them.
BFLOAT16_L2_LIMIT = 0.05
INT8_L2_LIMIT = 0.2


@dataclass(frozen=True)
class Setup:
    """One way to run a job: a runner of worker/runners.py, its options and its environment."""

    job: Job
    environment: str
    runner: str
    options: dict[str, object]
    variables: dict[str, str] = field(default_factory=dict)
    l2_limit: float | None = None
    """The error allowed, where the arithmetic is coarser than float32."""

    def spawn(self, environments: Environments, threads: int) -> Worker:
        return Worker([environments.python(self.environment)], variables(threads) | self.variables)

    def load(self, worker: Worker, threads: int) -> float:
        arguments = {"runner": self.runner, "feed": self.job.feed, "options": self.options}
        return float(worker.call("load", threads=threads, **arguments))


@dataclass(frozen=True)
class Engines:
    environments: Environments
    work: Path

    def setups(self, engine: str, job: Job, fixed_shapes: bool = False) -> Iterator[Setup]:
        """The ways to run `job` on an engine, best first; later ones are for when those fail."""
        if engine == OARLOCK:
            yield Setup(job, OWN, "oarlock", {"path": job.folder})
        elif engine == OARLOCK_BFLOAT16:
            options = {"path": job.folder, "precision": "bfloat16"}
            yield Setup(job, OWN, "oarlock", options, l2_limit=BFLOAT16_L2_LIMIT)
        elif engine == OARLOCK_INT8:
            options = {"path": job.folder, "precision": "int8"}
            yield Setup(job, OWN, "oarlock", options, l2_limit=INT8_L2_LIMIT)
        elif engine.startswith("paddle"):
            environment, _, plain = engine.partition("-")
            options = {**_files(job), "onednn": not plain, "optimize": True}
            yield Setup(job, environment, "paddle", options)
        else:
            for path in self._readable_files(engine, job):
                yield from file_setups(engine, job, path, fixed_shapes)

    def oracles(self, job: Job) -> Iterator[Setup]:
        """Paddle with every optimization off, from the release most likely to run `job`."""
        if job.program.name == "__model__":
            yield Setup(job, "paddle18", "fluid", _files(job))
        for environment in ("paddle33", "paddle26"):
            options = {**_files(job), "onednn": False, "optimize": False}
            yield Setup(job, environment, "paddle", options)

    def paddle2onnx_file(self, job: Job) -> Path:
        """The model as paddle2onnx converts it. A refusal is remembered too."""
        target = self.work / f"{job.model_digest}.onnx"
        refusal = target.with_suffix(".refused")
        if refusal.exists():
            raise Failure(refusal.read_text())
        if not target.exists():
            scratch = target.with_suffix(".partial")
            command = self.paddle2onnx_command(job, scratch)
            try:
                run_command(*command)
            except Failure as failure:
                refusal.write_text(f"paddle2onnx: {failure}")
                raise Failure(refusal.read_text()) from None
            if not scratch.exists():
                raise Failure("paddle2onnx wrote no file")
            scratch.rename(target)
        return target

    def paddle2onnx_command(self, job: Job, target: Path) -> list[str | Path]:
        # 2.1.0 alone reads PIR, but for several .pdmodel programs its files do not load.
        pir = job.program.suffix == ".json"
        python = self.environments.python("paddle31" if pir else "paddle26")
        command: list[str | Path] = [python.with_name("paddle2onnx"), "--save_file", target]
        command += ["--model_dir", job.folder, "--model_filename", job.program.name]
        command += ["--params_filename", job.params.name] if job.params else []
        # Left to its default, 2.1.0 installs an optimizer with pip.
        command += ["--optimize_tool", "None"] if pir else []
        return [*command, "--opset_version", "16"]

    def _readable_files(self, engine: str, job: Job) -> Iterator[Path]:
        if engine.startswith("openvino") and job.program.suffix == ".pdmodel":
            yield job.program
        yield self.paddle2onnx_file(job)


def file_setups(engine: str, job: Job, path: Path, fixed_shapes: bool) -> Iterator[Setup]:
    """The ways for ONNX Runtime or OpenVINO to run the file at `path`."""
    runner = engine.partition("-")[0]
    limit = BFLOAT16_L2_LIMIT if engine == OPENVINO_DEFAULT else None
    for fixed in [True, False] if fixed_shapes else [False]:
        options = {"path": path, "fixed_shapes": fixed}
        if runner == "openvino":
            options["float32"] = engine != OPENVINO_DEFAULT
        yield Setup(job, "peers", runner, options, l2_limit=limit)


def _files(job: Job) -> dict[str, object]:
    return {"program": job.program, "params": job.params}
