"""GET /metrics, for Prometheus."""

from __future__ import annotations

import time
from collections.abc import Sequence

import prometheus_client as prometheus
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oarlock.serving.service import Service

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class Metrics:
    def __init__(self, service: Service) -> None:
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.requests = prometheus.Counter(
            "oarlock_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.seconds = prometheus.Histogram(
            "oarlock_request_seconds",
            "Time from a request's arrival to its answer.",
            ["route"],
            registry=registry,
            buckets=_SECONDS,
        )
        self.pages = prometheus.Counter(
            "oarlock_pages", "Images and pages that gave a result.", registry=registry
        )
        for name, meaning, value in [
            ("ready", "1 once the model has compiled.", lambda: service.is_ready),
            ("requests_running", "Requests on a thread.", lambda: service.running),
            ("requests_queued", "Requests that wait.", lambda: service.admitted - service.running),
            ("requests_receiving", "Bodies that are arriving.", lambda: len(service.uploads)),
        ]:
            prometheus.Gauge(f"oarlock_{name}", meaning, registry=registry).set_function(value)

    async def answer(self, request: Request) -> Response:
        text = prometheus.generate_latest(self._registry)
        return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)


class Counting:
    """Middleware. Labels never hold a client's text, so their cardinality is bounded."""

    def __init__(self, app: ASGIApp, metrics: Metrics, routes: Sequence[Route]) -> None:
        self._app, self._metrics = app, metrics
        # Only recent releases of Starlette put the route itself in the scope.
        self._names = {id(route.endpoint): route.name for route in routes}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        arrival = time.perf_counter()

        def count(status: int) -> None:
            route = self._names.get(id(scope.get("endpoint")), "other")
            self._metrics.requests.labels(route, status).inc()
            self._metrics.seconds.labels(route).observe(time.perf_counter() - arrival)

        async def counting_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                count(message["status"])
            await send(message)

        try:
            await self._app(scope, receive, counting_send)
        except Exception:  # Starlette's outer middleware sends the response.
            count(500)
            raise
