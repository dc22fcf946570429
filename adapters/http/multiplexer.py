"""Keeps many HTTP requests in flight from one thread, with libcurl's multi interface.

Coroutines come in. Each HttpRequest that one awaits is sent, and the coroutine is resumed
with the Reply or the error.
"""

import contextlib
import contextvars
import math
import select
import socket
import time
from collections import defaultdict

import pycurl

from adapters.core.coroutines import RequestCoroutine
from adapters.core.errors import without_frames
from adapters.http.curl import MAX_IDLE_SECONDS, CurlHandle
from adapters.http.reply import Reply
from adapters.http.request import HttpRequest, Transport

# libcurl does not name every socket that it waits for: not while it resolves, and none over 1023.
_MAX_BLIND_WAIT = 0.05
_MAX_IDLE_CONNECTIONS = 256


class CurlMultiplexer:
    """The Multiplexer for HTTP. Its caller bounds the number of coroutines."""

    def __init__(self) -> None:
        self._multi = _new_multi()
        self._hang_up_at = math.inf
        self._idle: defaultdict[Transport, list[CurlHandle]] = defaultdict(list)
        self._waiting: dict[
            pycurl.Curl,
            tuple[CurlHandle, list[CurlHandle], RequestCoroutine[None], contextvars.Context],
        ] = {}
        self._has_unsent = False
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)

    def start(self, coroutine: RequestCoroutine[None]) -> None:
        # As in asyncio, each has context variables of its own.
        self._resume(coroutine, contextvars.copy_context(), None)

    def poll(self, timeout: float) -> None:
        if not self._has_unsent:
            self._wait(min(timeout, self._hang_up_at - time.monotonic()))
        if not self._waiting:
            if time.monotonic() >= self._hang_up_at:  # libcurl prunes only when it is used.
                self._multi.close()
                self._multi, self._hang_up_at = _new_multi(), math.inf
            return
        self._has_unsent, self._hang_up_at = False, time.monotonic() + MAX_IDLE_SECONDS
        self._multi.perform()
        _, succeeded, failed = self._multi.info_read()
        for curl in succeeded:
            self._finish(curl, None)
        for curl, code, message in failed:
            self._finish(curl, (code, message))

    def wake(self) -> None:
        with contextlib.suppress(OSError):  # It has been woken already, or closed.
            self._waker.send(b".")

    def close(self) -> None:
        for curl, (_, _, coroutine, context) in self._waiting.items():
            self._multi.remove_handle(curl)
            context.run(coroutine.close)
        self._waiting.clear()
        self._idle.clear()
        self._multi.close()
        self._woken.close()
        self._waker.close()

    def _wait(self, timeout: float) -> None:
        sockets = select.poll()
        sockets.register(self._woken, select.POLLIN)
        if self._waiting:
            readers, writers, _ = self._multi.fdset()
            for each in readers:
                sockets.register(each, select.POLLIN)
            for each in writers:
                sockets.register(each, select.POLLOUT | select.POLLIN)
            milliseconds = self._multi.timeout()
            timeout = min(timeout, _MAX_BLIND_WAIT, milliseconds / 1000 if milliseconds >= 0 else 1)
        if self._woken.fileno() in dict(sockets.poll(max(0, 1000 * timeout))):
            self._woken.recv(4096)

    def _finish(self, curl: pycurl.Curl, failure: tuple[int, str] | None) -> None:
        handle, idle, coroutine, context = self._waiting.pop(curl)
        result: Reply | Exception
        try:
            result = handle.error(*failure) if failure else handle.reply()
        except Exception as error:
            result = error
        self._multi.remove_handle(curl)
        idle.append(handle)
        self._resume(coroutine, context, result)

    def _resume(
        self,
        coroutine: RequestCoroutine[None],
        context: contextvars.Context,
        result: Reply | Exception | None,
    ) -> None:
        step = coroutine.throw if isinstance(result, Exception) else coroutine.send
        try:
            request: HttpRequest = context.run(step, result)  # type: ignore[arg-type]
        except StopIteration:
            return
        finally:
            if isinstance(result, Exception):  # Its traceback leads back to this frame.
                without_frames(result)
        idle = self._idle[request.transport]
        try:
            if not idle:
                idle.append(CurlHandle(request.transport.route))
            idle[-1].begin(request)  # If it is fenced, the handle stays for the next.
        except Exception as error:
            self._resume(coroutine, context, error)
            return
        handle = idle.pop()
        self._waiting[handle.curl] = handle, idle, coroutine, context
        self._multi.add_handle(handle.curl)
        self._has_unsent = True


def _new_multi() -> pycurl.CurlMulti:
    multi = pycurl.CurlMulti()
    multi.setopt(pycurl.M_MAXCONNECTS, _MAX_IDLE_CONNECTIONS)
    return multi
