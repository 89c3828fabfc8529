"""The routes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from oarlock.errors import OarlockError
from oarlock.serving.access import Access, RefusingOtherSites, RequiringToken
from oarlock.serving.answers import error_answer
from oarlock.serving.export import ExportRoute
from oarlock.serving.job_variants import JobVariants
from oarlock.serving.lingering import Lingering
from oarlock.serving.metrics import Counting, Metrics
from oarlock.serving.page import WebPage
from oarlock.serving.predict import Predict
from oarlock.serving.protocol import InferenceProtocol
from oarlock.serving.service import Service

_Endpoint = Callable[[Request], Awaitable[Response]]


def make_app(service: Service, access: Access) -> Starlette:
    metrics, protocol, token = Metrics(service), InferenceProtocol(service), access.token
    variants = JobVariants(service.job)
    page = WebPage(service, variants.formats, needs_token=token is not None)
    predict = Predict(service, variants, metrics.pages.inc)
    guard = [] if token is None else [Middleware(RequiringToken, token=token)]

    def guarded(name: str, method: str, path: str, endpoint: _Endpoint) -> Route:
        return Route(path, endpoint, methods=[method], name=name, middleware=guard)

    routes = [
        # A browser cannot send a token for a page, and a cluster's probes have none.
        Route("/", page.answer, name="page"),
        Route("/v2/health/live", protocol.live, name="health"),
        Route("/v2/health/ready", protocol.ready, name="health"),
        guarded("predict", "POST", "/predict", predict.answer),
        guarded("export", "POST", "/export", ExportRoute(service, variants).answer),
        guarded("metrics", "GET", "/metrics", metrics.answer),
        guarded("metadata", "GET", "/v2", protocol.server),
        guarded("metadata", "GET", "/v2/models", protocol.models),
    ]
    for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        routes += [
            guarded("infer", "POST", f"{model}/infer", protocol.infer),
            guarded("health", "GET", f"{model}/ready", protocol.ready),
            guarded("metadata", "GET", model, protocol.metadata),
            guarded("metadata", "GET", f"{model}/config", protocol.configuration),
        ]
    return Starlette(
        routes=routes,
        middleware=[
            Middleware(Counting, metrics=metrics, routes=routes),
            Middleware(Lingering),
            Middleware(RefusingOtherSites, access=access),
        ],
        exception_handlers=dict.fromkeys(
            (HTTPException, ClientDisconnect, OarlockError, Exception), error_answer
        ),
    )
