"""Middleware that decides who may use the server."""

from __future__ import annotations

import hmac
import ipaddress
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from oarlock.errors import InputError
from oarlock.serving.answers import refusal

_HOST_AND_PORT = re.compile(r"([\w-]+(?:\.[\w-]+)*|\[[0-9a-f:.]+\])\.?(?::[0-9]*)?", re.ASCII)


@dataclass(frozen=True)
class Access:
    token: bytes | None
    listen_host: str  # as given to --host
    is_loopback: bool
    allowed_hosts: frozenset[str]  # from `parse_allowed_hosts`


def parse_allowed_hosts(options: Sequence[str]) -> frozenset[str]:
    """Takes a URL for its host, since that is what people copy from a browser."""
    hosts = set()
    for given in (part.strip() for option in options for part in option.split(",")):
        if (host := _host_name(given.rpartition("://")[2].partition("/")[0])) is None:
            raise InputError(f"--allow-host takes a host such as ocr.example.com, got {given!r}")
        hosts.add(host)
    return frozenset(hosts)


def _host_name(host_and_port: str) -> str | None:
    match = _HOST_AND_PORT.fullmatch(host_and_port.lower())
    return match[1] if match else None


class RequiringToken:
    def __init__(self, app: ASGIApp, token: bytes) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, given = Headers(scope=scope).get("Authorization", "").partition(" ")
        is_right = hmac.compare_digest(given.strip().encode("latin-1"), self._token)
        if scheme.lower() == "bearer" and is_right:
            await self._app(scope, receive, send)
            return
        fault = "the token is wrong" if scheme.lower() == "bearer" else "a token is needed"
        cause = f"{fault}; send the header Authorization: Bearer TOKEN"
        await refusal(401, cause, {"WWW-Authenticate": "Bearer"})(scope, receive, send)


class RefusingOtherSites:
    """Keeps a web page from using the server through its visitor's browser.

    A page can post to any address (CSRF), which the browser reveals in Origin and Sec-Fetch-Site.
    It can also point its own name at this machine (DNS rebinding), which shows in Host.
    A token stops both, since the page does not have it.
    """

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access
        self._checks_origin = access.token is None
        # On a public address, the server cannot know its own host names unless it is told.
        self._checks_host = bool(access.allowed_hosts) or (access.is_loopback and not access.token)
        self._is_own_host = lru_cache(16)(self._names_this_server)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        host = headers.get("Host")  # A browser always sends one.
        if self._checks_host and host is not None and not self._is_own_host(host):
            cause = f"the host {host!r} is not allowed; name a proxy's host with --allow-host"
        elif (
            self._checks_origin
            and scope["method"] not in ("GET", "HEAD")
            and self._is_cross_origin(headers)
        ):
            origin = headers.get("Origin", "another site")
            cause = f"a page from {origin} may not use this server, unless --allow-host names it"
        else:
            await self._app(scope, receive, send)
            return
        await refusal(403, cause)(scope, receive, send)

    def _names_this_server(self, host: str) -> bool:
        if (name := _host_name(host)) is None:
            return False
        if name in self._access.allowed_hosts or name == self._access.listen_host.lower():
            return True
        with suppress(ValueError):  # An address cannot be rebound, and probes come by address.
            address = ipaddress.ip_address(name.strip("[]"))
            return address.is_loopback or not self._access.is_loopback
        return name.rpartition(".")[2] == "localhost"

    def _is_cross_origin(self, headers: Headers) -> bool:
        origin, site = headers.get("Origin"), headers.get("Sec-Fetch-Site")
        host_and_port = (origin or "").partition("://")[2].lower()
        if _host_name(host_and_port) in self._access.allowed_hosts:
            return False
        if site is not None:  # Browsers send it only to HTTPS and to the loopback.
            return site not in ("same-origin", "none")
        return origin is not None and host_and_port != headers.get("Host", "").lower()
