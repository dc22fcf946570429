"""Removes many records from a target, with no actors and no retries."""

import contextlib
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from actors.calls.concurrency import ConcurrencyLimit
from adapters.core.errors import MirrorError, Unavailable
from adapters.core.interfaces import AsyncTarget, Target
from adapters.core.model import Record
from adapters.core.threads import thread_pool
from adapters.http.multiplexer import CurlMultiplexer

Outcome = tuple[Record[Any], MirrorError | None]


def deregister_all(target: Target[Any], records: Sequence[Record[Any]]) -> Iterator[Outcome]:
    """Each record with its error, as soon as that is known."""
    if isinstance(target, AsyncTarget):
        return _multiplexed(target, records)
    return _on_threads(target, records)


def _on_threads(target: Target[Any], records: Sequence[Record[Any]]) -> Iterator[Outcome]:
    def remove(batch: Sequence[Record[Any]]) -> Sequence[MirrorError | None]:
        try:
            return target.deregister_all(batch)
        except MirrorError as error:
            return [error] * len(batch)

    size = target.batch_size
    batches = [records[start : start + size] for start in range(0, len(records), size)]
    with thread_pool("purge", target.workers) as pool:
        for batch, errors in zip(batches, pool.map(remove, batches), strict=True):
            yield from zip(batch, errors, strict=True)


def _multiplexed(target: AsyncTarget[Any], records: Sequence[Record[Any]]) -> Iterator[Outcome]:
    concurrency = ConcurrencyLimit(target.workers, target.max_workers)
    waiting, in_flight, ended = deque(records), set[str](), deque[Outcome]()

    async def remove(record: Record[Any]) -> None:
        started_at, failure = time.monotonic(), None
        in_flight.add(record.id)
        try:
            await target.aderegister(record)
        except MirrorError as error:
            failure = error.with_traceback(None)
        failed = isinstance(failure, Unavailable)
        concurrency.observe(started_at, time.monotonic(), in_flight=len(in_flight), failed=failed)
        in_flight.remove(record.id)
        ended.append((record, failure))

    with contextlib.closing(CurlMultiplexer()) as multiplexer:
        while waiting or in_flight:
            while waiting and len(in_flight) < concurrency.limit:
                multiplexer.start(remove(waiting.popleft()))
            multiplexer.poll(1.0 if in_flight else 0)
            while ended:
                yield ended.popleft()
