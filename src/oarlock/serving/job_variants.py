"""The served job with options that a request turns on, and the formats that it can give."""

from __future__ import annotations

import copy
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from oarlock.errors import InputError, OarlockError
from oarlock.pipeline.outputs.exports import FORMATS, ExportFormat, format_named
from oarlock.pipeline.runners.job import Job, Runner
from oarlock.pipeline.runners.models import JobModels
from oarlock.pipeline.runners.plan import plan_job
from oarlock.pipeline.tasks.stages import Predictors

STREAMED = FORMATS["jsonl"]


class JobVariants:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._planned: dict[frozenset[str], Job] = {frozenset(): job}
        self.formats = [each for each in FORMATS.values() if self._gives(each)]

    def with_options(self, names: Collection[str]) -> Job:
        """Raises if the job cannot have them, as a classifier cannot have `words`."""
        job = self._job
        missing = frozenset(name for name in names if not getattr(job.options, name))
        if missing not in self._planned:
            first, *then = (stage.model for stage in job.stages)
            aids = {name: stage.model for name, stage in job.aids.items()}
            options = replace(job.options, **dict.fromkeys(missing, True))  # type: ignore[arg-type]
            planned = plan_job(JobModels(first, tuple(then), aids), options)
            decoding = replace(planned.decoding, most_pixels=job.decoding.most_pixels)
            self._planned[missing] = replace(planned, decoding=decoding)
        return self._planned[missing]

    def format_named(self, name: str) -> ExportFormat:
        if (found := format_named(name)) not in self.formats:
            names = ", ".join(each.name for each in self.formats)
            hint = "; tables need --tables" if found.name == "csv" else ""
            raise InputError(f"this server gives {names}, but not {found.name}{hint}")
        found.check_packages()
        return found

    def _gives(self, format: ExportFormat) -> bool:
        with suppress(OarlockError):
            if self._job.lack_for(format.name) is None:
                self.with_options(format.needs)
                return True
        return False


def rebound(runner: Runner, predictors: Predictors, job: Job) -> tuple[Runner, Predictors]:
    """For a variant of the runner's job, which has the same models and so compiles nothing."""
    runner = copy.copy(runner)
    runner.job = job
    pairs = zip(job.all_stages, predictors.by_stage.values(), strict=True)
    return runner, replace(predictors, by_stage=dict(pairs))
