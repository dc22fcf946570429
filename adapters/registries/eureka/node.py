"""One Eureka server: finds the base path of its API, and explains its error replies."""

import contextlib
import re
from collections.abc import Callable, Container, Iterable
from typing import Any, TypeVar

from adapters.core.coroutines import run_sync
from adapters.core.errors import Unavailable
from adapters.core.redaction import redacted
from adapters.core.text import path_segment, printable
from adapters.core.write_fence import WriteFence
from adapters.http import (
    LISTING_TIMEOUT,
    HttpClient,
    HttpRequest,
    Reply,
    SecretFile,
    ServerUrl,
    Tls,
    basic_auth,
)

T = TypeVar("T")

_SPRING_BASE, _NETFLIX_BASE = "/eureka", "/eureka/v2"
# A small answer that only Eureka gives: the empty list of an address that nobody has.
_PROBE = "/vips/svcmirror-probe"
_DENIED = (401, 403)
_NO_SUCH_PATH = (404, 405)
# As unpacked. An instance takes 1 to 2 KB.
_MIB = 1024 * 1024
_MAX_BYTES = {"/apps": 512 * _MIB, "/apps/delta": 32 * _MIB}
_MAX_APPLICATION_BYTES = 32 * _MIB
_UPTIME = re.compile(rb"<server-uptime>(?:(\d{1,5}) days? )?(\d\d):(\d\d)<")


class EurekaNode:
    """An HTTP client for one Eureka server. It is thread-safe, and raises Unavailable."""

    def __init__(
        self,
        url: ServerUrl,
        option: str,
        fence: WriteFence,
        tls: Tls | None,
        credentials: SecretFile | None,
        connections: int,
        timeout: float,
    ) -> None:
        self.origin = url.origin
        self._url = url
        self._option = option
        self._credentials = credentials
        self._base = url.path or None
        self._http = HttpClient(
            url.origin,
            option=option,
            fence=fence,
            tls=tls,
            connections=connections,
            timeout=timeout,
        )

    def request(self, method: str, path: str, expect: Container[int], **options: Any) -> Reply:
        if path in _MAX_BYTES:
            options["max_bytes"] = _MAX_BYTES[path]
        return run_sync(self.arequest(method, path, expect, **options))

    async def arequest(
        self, method: str, path: str, expect: Container[int], **options: Any
    ) -> Reply:
        if self._base is None:
            self._base = await self._discover()
        reply = await self._http.prepare(
            method, self._base + path, headers=self._login(), **options
        )
        # An error page may come from Eureka's own container, but a success is never a web page.
        if reply.status in expect and not (reply.body and reply.status == 200 and _is_page(reply)):
            return reply
        raise await self._explain(reply)

    def listing(self, parse: Callable[[Reply], list[T]]) -> list[T]:
        """What `parse` makes of /apps, which it reads as it arrives."""
        found: list[T] = []
        self.request(
            "GET",
            "/apps",
            (200,),
            timeout=LISTING_TIMEOUT,
            consume=lambda reply: found.extend(() if _is_page(reply) else parse(reply)),
        )
        return found

    def application(self, app: str) -> Reply:
        """404 if it has no instances."""
        path = f"/apps/{path_segment(app)}"
        return self.request("GET", path, (200, 404), max_bytes=_MAX_APPLICATION_BYTES)

    def contact(self) -> None:
        """Checks that the server answers at all: a gateway may allow /apps and refuse the ping."""
        self._probe(self._base or "").send()

    async def aping(self) -> None:
        reply = await self.arequest("GET", _PROBE, (200,))
        if not _is_listing(reply):
            raise await self._explain(reply)

    def uptime(self) -> float:
        """In seconds, rounded down to the minute. Zero if it does not say."""
        # Asked for JSON, Spring Cloud's server fails to write its status.
        headers = {**(self._login() or {}), "Accept": "application/xml"}
        path = f"{self._base or ''}/status"
        try:
            reply = self._http.request("GET", path, headers=headers)
        except Unavailable:
            return 0
        if not (found := _UPTIME.search(reply.body)):
            return 0
        days, hours, minutes = map(int, found.groups(b"0"))
        return ((days * 24 + hours) * 60 + minutes) * 60

    def close(self) -> None:
        self._http.close()

    def _probe(self, base: str) -> HttpRequest:
        return self._http.prepare("GET", base + _PROBE, headers=self._login())

    def _login(self) -> dict[str, str] | None:
        if self._url.authorization:
            return {"Authorization": self._url.authorization}
        if self._credentials:
            user, _, password = self._credentials.read().partition(":")
            return {"Authorization": basic_auth(user, password)}
        return None

    async def _discover(self) -> str:
        base = await self._search([_SPRING_BASE, _NETFLIX_BASE, ""])
        if base is None:
            raise Unavailable(
                f"{self.origin} has no Eureka API at {_SPRING_BASE} or {_NETFLIX_BASE}: give "
                f"{self._option} the whole URL, as in your clients' defaultZone"
            )
        return base

    async def _search(self, bases: Iterable[str]) -> str | None:
        """The first base path at which Eureka answers. Raises if one refused the call instead."""
        refusal = None
        for base in dict.fromkeys(bases):
            reply = await self._probe(base)
            if _is_listing(reply):
                return base
            if not _is_wrong_path(reply):
                refusal = refusal or reply
        if refusal:
            raise await self._explain(refusal)
        return None

    async def _explain(self, reply: Reply) -> Unavailable:
        answered = f"{reply.call} answered {reply.status}"
        if reply.status in _DENIED:
            return Unavailable(
                f"{answered}: either the credentials are missing or wrong (put user:password in "
                "the URL or in --eureka-credentials-file), or Spring Security's CSRF check is on "
                "(exempt /eureka/** from it on the server)"
            )
        if location := reply.headers.get("Location"):
            moved = printable(redacted(location.partition("?")[0].partition(";")[0])[:200])
            return Unavailable(
                f"{answered}, a redirect to {moved}: give {self._option} the final URL, with "
                "credentials if that is a login page"
            )
        if _is_wrong_path(reply):
            page = " with a web page" if _is_page(reply) else ""
            hint = await self._likely_base()
            return Unavailable(f"{answered}{page}, which is not Eureka's API: {hint}")
        return reply.unexpected()

    async def _likely_base(self) -> str:
        given = self._url.path
        nearby = [root + base for root in (given, "") for base in (_SPRING_BASE, _NETFLIX_BASE)]
        with contextlib.suppress(Unavailable):
            if (base := await self._search(nearby)) and base != self._base:
                return f"give {self._option} {self.origin}{base}"
        return (
            f"the base path in {self._option} is usually {_SPRING_BASE} on Spring Cloud and "
            f"{_NETFLIX_BASE} on Netflix's server"
        )


def _is_listing(reply: Reply) -> bool:
    return reply.status == 200 and b'"applications"' in reply.body[:64]


def _is_page(reply: Reply) -> bool:
    return bool(reply.body) and "html" in reply.headers.get("Content-Type", "")


def _is_wrong_path(reply: Reply) -> bool:
    """Something answers here, but not as Eureka would."""
    return reply.status == 200 or reply.status in _NO_SUCH_PATH
