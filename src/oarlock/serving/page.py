"""GET /: a page on which to try the model."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources
from urllib.parse import urlencode

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from oarlock.pipeline.outputs.exports import ExportFormat
from oarlock.serving.job_variants import STREAMED
from oarlock.serving.service import Service

_FILES = ("page.html", "page.css", "results.js", "client.js", "page.js")


class WebPage:
    """One file, so that it works with no network and behind any prefix of a proxy."""

    def __init__(
        self, service: Service, formats: Sequence[ExportFormat], needs_token: bool
    ) -> None:
        folder = resources.files(__package__).joinpath("web")
        template, style, *scripts = (folder.joinpath(name).read_text("utf-8") for name in _FILES)
        script = "\n".join(scripts)
        query = {"format": STREAMED.name} | ({"draw": "preview"} if service.job.task else {})
        query |= {name: "true" for each in formats for name in each.needs}
        self._html = jinja2.Template(
            template, autoescape=True, undefined=jinja2.StrictUndefined
        ).render(
            # The page is open to all, and the name is only for those who have the token.
            title="Oarlock" if needs_token else service.name,
            needs_token=needs_token,
            target=f"predict?{urlencode(query)}",
            formats=[each.name for each in formats],
            style=style,
            script=script,
        )
        self._policy = (
            f"default-src 'none'; style-src {_hashed(style)}; script-src {_hashed(script)}; "
            "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'"
        )

    async def answer(self, request: Request) -> Response:
        return HTMLResponse(self._html, headers={"Content-Security-Policy": self._policy})


def _hashed(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
