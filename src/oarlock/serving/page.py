"""GET /: a page on which to try the model."""

from __future__ import annotations

import base64
import hashlib
from importlib import resources

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from oarlock.serving.service import Service


class WebPage:
    """One file, so that it works with no network and behind any prefix of a proxy."""

    def __init__(self, service: Service, needs_token: bool) -> None:
        template, style, script = (
            resources.files(__package__).joinpath(f"page.{kind}").read_text("utf-8")
            for kind in ("html", "css", "js")
        )
        self._html = jinja2.Template(
            template, autoescape=True, undefined=jinja2.StrictUndefined
        ).render(
            # The page is open to all, and the name is only for those who have the token.
            title="Oarlock" if needs_token else service.name,
            needs_token=needs_token,
            target="predict" if service.job.task is None else "predict?draw=true",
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
