"""The options that `run` and `serve` share, as flags."""

import functools
import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from oarlock.cli._options import Params, declared, option, parse_precision
from oarlock.model import Model, load
from oarlock.pipeline.options import DECLARATIONS, DEFAULTS, PipelineOptions


@dataclass(frozen=True)
class _ModelArguments:
    then: Annotated[
        list[str] | None,
        option("MODEL", "A recognizer for the lines that MODEL finds. Repeat for a classifier."),
    ] = None
    page_orientation: Annotated[
        str | None, option("MODEL", "A classifier by which each page is turned upright first.")
    ] = None
    params: Params = None


@dataclass(frozen=True)
class JobArguments:
    options: PipelineOptions
    models: _ModelArguments
    labels_file: Path | None

    def load_models(self, first: str) -> tuple[list[Model], Model | None]:
        """The first model with those of --then, and that of --page-orientation."""
        given = self.models
        models = [load(first, given.params, self.options.outputs), *map(load, given.then or ())]
        return models, None if given.page_orientation is None else load(given.page_orientation)


_FLAGS = {
    name: inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=DEFAULTS[name],
        annotation=Annotated[declaration.kind.typed_as | None, declared(name)],
    )
    for name, declaration in DECLARATIONS.items()
    if declaration.help
}


def with_job_arguments(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer each of the job's flags in the place of the command's parameter `arguments`."""

    @functools.wraps(command)
    def gather(**given: Any) -> None:
        typed = {name: given.pop(name) for name in _FLAGS}
        options = PipelineOptions.as_typed(typed)
        parse_precision(options.precision, options.engine)
        models = _ModelArguments(
            **{each.name: given.pop(each.name) for each in fields(_ModelArguments)}
        )
        with warnings.catch_warnings():
            # They name no file. Where it matters, reading the file fails with an error that does.
            warnings.filterwarnings("ignore", module=r"PIL\.")
            command(arguments=JobArguments(options, models, typed["labels"]), **given)

    own, models = (dict(inspect.signature(each).parameters) for each in (command, _ModelArguments))
    del own["arguments"]
    parameters = own | models | _FLAGS
    gather.__dict__["__signature__"] = inspect.Signature(list(parameters.values()))
    gather.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    return gather
