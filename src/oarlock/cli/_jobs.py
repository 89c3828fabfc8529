"""The flags that `run`, `ocr` and `serve` share."""

import functools
import inspect
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

from oarlock.cli._options import Params, declared, option, parse_precision
from oarlock.errors import InputError
from oarlock.pipeline.ocr_models import choose_ocr
from oarlock.pipeline.options import DECLARATIONS, PipelineOptions
from oarlock.pipeline.runners.models import JobModels

_Group = TypeVar("_Group")
_Command = Callable[..., None]


@dataclass(frozen=True)
class ModelArguments:
    then: Annotated[
        list[str] | None,
        option("MODEL", "A recognizer for the lines that MODEL finds. Repeat for a classifier."),
    ] = None
    params: Params = None


@dataclass(frozen=True)
class OcrArguments:
    models: Annotated[
        str | None, option("NAME", "Another size or generation: tiny, PP-OCRv5, PaddleOCR-VL.")
    ] = None
    lang: Annotated[str | None, option("CODE", "Pick a recognizer for this language.")] = None
    detector: Annotated[str | None, option("MODEL", "Find lines with this model.")] = None
    recognizer: Annotated[str | None, option("MODEL", "Recognize lines with this model.")] = None
    classifier: Annotated[
        str | None, option("MODEL", "Turn lines upright with this model, or with none.")
    ] = None


@dataclass(frozen=True)
class _AidArguments:
    page_orientation: Annotated[
        str | None, option("MODEL", "A classifier by which each page is turned upright first.")
    ] = None
    layout: Annotated[
        str | None, option("MODEL", "A layout model, for headings, tables and figures.")
    ] = None
    tables: Annotated[str | None, option("MODEL", "A model of tables' structure.")] = None
    formulas: Annotated[str | None, option("MODEL", "A model that gives formulas as LaTeX.")] = None


@dataclass(frozen=True)
class JobArguments:
    """What was typed, by each flag's keyword."""

    typed: Mapping[str, Any]

    @property
    def labels_file(self) -> Path | None:
        return self.typed.get("labels")

    def group(self, kind: type[_Group]) -> _Group:
        names = inspect.signature(kind).parameters.keys() & self.typed.keys()
        return kind(**{name: self.typed[name] for name in names})

    def for_model(self, first: str) -> tuple[JobModels, PipelineOptions]:
        self._refuse(OcrArguments, "is for `oarlock serve ocr`, which picks its own models")
        given, options = self.group(ModelArguments), self._options()
        aids = asdict(self.group(_AidArguments))
        return JobModels.load(
            first, given.then or (), given.params, options.outputs, **aids
        ), options

    def for_ocr(self) -> tuple[JobModels, PipelineOptions]:
        self._refuse(ModelArguments, "is not for `ocr`; give --detector or --recognizer")
        self._options()  # A wrong one is refused before any download.
        chosen, aids = choose_ocr(**asdict(self.group(OcrArguments))), self.group(_AidArguments)
        first, *then = chosen.models
        aids = replace(aids, layout=aids.layout or chosen.layout)
        return JobModels.load(first, then, **asdict(aids)), self._options(**chosen.defaults)

    def _options(self, **defaults: Any) -> PipelineOptions:
        # The command's --draw names a folder, and is not the option of that name.
        flags = [name for name in self.typed if name in DECLARATIONS and DECLARATIONS[name].help]
        typed = {name: self.typed[name] for name in flags}
        options = PipelineOptions.as_typed(typed, **defaults)
        parse_precision(options.precision, options.engine)
        return options

    def _refuse(self, kind: type[Any], reason: str) -> None:
        for each in fields(kind):
            if self.typed.get(each.name) is not None:
                raise InputError(f"--{each.name} {reason}")


def with_job_arguments(
    *groups: type[Any], without: Collection[str] = ()
) -> Callable[[_Command], _Command]:
    """Shows Typer the job's flags, and the fields of `groups`, in place of `arguments`."""
    flags: dict[str, inspect.Parameter] = {}
    for group in (*groups, _AidArguments):
        flags |= inspect.signature(group).parameters
    for name, declaration in DECLARATIONS.items():
        if declaration.help:
            annotation = Annotated[declaration.kind.typed_as | None, declared(name)]  # type: ignore[name-defined]
            kind = inspect.Parameter.KEYWORD_ONLY
            flags[name] = inspect.Parameter(name, kind, default=None, annotation=annotation)
    flags = {name: flag for name, flag in flags.items() if name not in without}

    def decorate(command: _Command) -> _Command:
        @functools.wraps(command)
        def gather(**given: Any) -> None:
            arguments = JobArguments({name: given.pop(name) for name in flags})
            with warnings.catch_warnings():
                # They name no file. Where it matters, reading it fails with an error that does.
                warnings.filterwarnings("ignore", module=r"PIL\.")
                command(arguments=arguments, **given)

        own = dict(inspect.signature(command).parameters)
        del own["arguments"]
        parameters = own | flags
        gather.__dict__["__signature__"] = inspect.Signature(list(parameters.values()))
        gather.__annotations__ = {name: each.annotation for name, each in parameters.items()}
        return gather

    return decorate
