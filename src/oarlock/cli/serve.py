"""`oarlock serve`."""

import ipaddress
import os
import re
from dataclasses import replace
from importlib.util import find_spec
from pathlib import PurePath, PurePosixPath
from typing import Annotated, Any

from oarlock.cli._jobs import JobArguments, ModelArguments, OcrArguments, with_job_arguments
from oarlock.cli._options import ModelPath, option
from oarlock.cli._terminal import complain, printable
from oarlock.errors import InputError, OarlockError, UnsupportedError
from oarlock.pipeline.inputs.paths import as_text
from oarlock.pipeline.options import PipelineOptions
from oarlock.pipeline.runners.job import Job
from oarlock.pipeline.runners.models import JobModels
from oarlock.pipeline.runners.plan import plan_job
from oarlock.serving.limits import OCR_LIMITS, RequestLimits

_TOKEN = "OARLOCK_TOKEN"
_MODULES = (
    "jinja2",
    "msgspec",
    "prometheus_client",
    "psutil",
    "python_multipart",
    "starlette",
    "uvicorn",
)
_SUFFIX = re.compile(r"\.(pdmodel|pdiparams|json|nb|onnx|tar(\.\w+)?|tgz)$", re.IGNORECASE)
# These say nothing of which model it is. A number is a version's folder in Triton's layout.
_NO_NAME = re.compile(r"(_*model_*|inference|params|[0-9]+)?", re.IGNORECASE)
_DEFAULT = RequestLimits()


def _limit(purpose: str, field: str, **bounds: int) -> Any:
    usual, for_ocr = getattr(_DEFAULT, field), getattr(OCR_LIMITS, field)
    return option("N", f"{purpose} The default is {usual}, or {for_ocr} for `ocr`.", **bounds)


@with_job_arguments(ModelArguments, OcrArguments)
def command(
    model: ModelPath,
    arguments: JobArguments,
    host: Annotated[str, option("ADDRESS", "Listen here.", "--host")] = "127.0.0.1",
    port: Annotated[int, option("N", "0 takes any free one.", min=0, max=65535)] = 8000,
    name: Annotated[
        str | None, option("NAME", "The model's name. The default is its folder's.", "--name")
    ] = None,
    max_megabytes: Annotated[
        float | None, _limit("The most in a request's body.", "body_megabytes")
    ] = None,
    max_megapixels: Annotated[
        float, option("N", "The most in an image or a page.")
    ] = _DEFAULT.megapixels,
    max_pages: Annotated[int | None, _limit("The most in a request.", "pages", min=1)] = None,
    max_queue: Annotated[int | None, _limit("The most requests that wait.", "queue", min=0)] = None,
    timeout: Annotated[
        float, option("SECONDS", "Stop a request, or a page of a stream, after this long.")
    ] = _DEFAULT.seconds,
    allow_host: Annotated[
        list[str] | None, option("HOST", "Also answer under this name, such as a proxy's.")
    ] = None,
) -> None:
    """Serve a model over HTTP, or with `ocr` as MODEL the default OCR pipeline.

    If OARLOCK_TOKEN is set, requests must send it as a bearer token.
    """
    if missing := [name.replace("_", "-") for name in _MODULES if find_spec(name) is None]:
        raise UnsupportedError(f"serving needs more packages: pip install {' '.join(missing)}")
    from oarlock.serving.access import Access, parse_allowed_hosts
    from oarlock.serving.server import listen, serve
    from oarlock.serving.service import Service

    is_ocr = model == "ocr" and not os.path.exists(model)
    given: dict[str, Any] = {
        "body_megabytes": max_megabytes,
        "pages": max_pages,
        "queue": max_queue,
    }
    limits = replace(
        OCR_LIMITS if is_ocr else _DEFAULT,
        megapixels=max_megapixels,
        seconds=timeout,
        **{field: value for field, value in given.items() if value is not None},
    )
    if name is not None and (name.strip(". ") == "" or "/" in name):
        raise InputError(f"--name must be one part of a URL's path, got {name!r}")
    token, allowed_hosts = _token(), parse_allowed_hosts(allow_host or ())
    with listen(host, port) as listener:
        job, no_images = _plan(*(arguments.for_ocr() if is_ocr else arguments.for_model(model)))
        job = replace(job, decoding=replace(job.decoding, most_pixels=limits.pixels))
        service = Service(job, as_text(name or name_of(model)), limits, no_images)
        address, port = listener.getsockname()[:2]
        access = Access(token, host, ipaddress.ip_address(address).is_loopback, allowed_hosts)
        if token is None and not access.is_loopback:
            complain(f"anyone who can reach {address} can use the model; set {_TOKEN}", "note")
        if no_images:
            complain(f"serving only tensors, since {no_images}", "note")
        elif job.notice:
            complain(job.notice, "note")
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"

        def on_ready() -> None:
            if service.runner.notice:
                complain(service.runner.notice, "note")
            print(printable(f"{service.name} is ready at {url}"), flush=True)

        serve(service, listener, access, on_ready)


def _token() -> bytes | None:
    if _TOKEN not in os.environ:
        return None
    token = os.environ[_TOKEN].strip()
    # An empty one is more likely a secret that failed to load than a wish to be open.
    if not re.fullmatch("[ -~]+", token):
        raise InputError(f"{_TOKEN} is set, so it must hold a token, in printable ASCII")
    return token.encode()


def _plan(models: JobModels, options: PipelineOptions) -> tuple[Job, str | None]:
    """The job, and why it takes no images if it does not."""
    try:
        return plan_job(models, options), None
    except OarlockError as error:
        try:
            return plan_job(models, options, has_images=False), str(error)
        except OarlockError:  # some option is for images, so they were meant to work
            raise error from None


def name_of(model: str) -> str:
    """Its folder's name, or its file's if that is not one that every model has."""
    if model.startswith("hf://"):
        parts = PurePosixPath(re.sub("@[^/]*", "", model)).parts[2:]
    else:
        path = PurePath(os.path.abspath(model))
        parts = path.relative_to(path.anchor).parts
        if os.path.isdir(model) and not path.name.isdigit():
            return path.name or "model"
    names = [_SUFFIX.sub("", part) for part in parts[-1:]] + list(reversed(parts[:-1]))
    return next((name for name in names if not _NO_NAME.fullmatch(name)), "model")
