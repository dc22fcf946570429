"""Coroutines that wait for requests, with no asyncio: its tasks would cost more than a heartbeat.

An exchange with a server is written once, as an `async def` that awaits only Requests. A
Multiplexer runs many of them on one thread. `run_sync` runs one, and blocks.
"""

import abc
from collections.abc import Coroutine, Generator, Iterable
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T")

RequestCoroutine = Coroutine[Any, Any, T]


class Request(abc.ABC, Generic[T]):
    """What a coroutine awaits."""

    __slots__ = ()

    @abc.abstractmethod
    def send(self) -> T:
        """Blocks until the reply has come."""

    def __await__(self) -> Generator[Any, T, T]:
        return (yield self)


class Multiplexer(Protocol):
    """Runs many coroutines on the one thread that calls it."""

    def start(self, coroutine: RequestCoroutine[None]) -> None:
        """Runs it up to its first request. It must not raise."""

    def poll(self, timeout: float) -> None:
        """Resumes the coroutines that have a reply, after waiting this long at most for one."""

    def wake(self) -> None:
        """Ends the wait of the present or the next `poll`. Safe on any thread."""

    def close(self) -> None:
        """Abandons the coroutines that are left."""


def gather(multiplexer: Multiplexer, coroutines: Iterable[RequestCoroutine[T]]) -> list[T]:
    """Runs all at once, and returns their results in the order of ending. None may raise."""
    results: list[T] = []

    async def collect(coroutine: RequestCoroutine[T]) -> None:
        results.append(await coroutine)

    started = 0
    for each in coroutines:
        multiplexer.start(collect(each))
        started += 1
    while len(results) < started:
        multiplexer.poll(1.0)
    return results


def run_sync(coroutine: RequestCoroutine[T]) -> T:
    try:
        request = coroutine.send(None)
        while True:
            try:
                reply = request.send()
            except Exception as error:
                request = coroutine.throw(error)
            else:
                request = coroutine.send(reply)
    except StopIteration as end:
        result: T = end.value
        return result
