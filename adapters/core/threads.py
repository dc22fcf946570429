"""The only module that makes threads, so that the liveness probe covers them all.

An exception that ends a MonitoredThread adds its name to `dead_threads`, which /healthz reports.
A lint rule in pyproject.toml refuses other ways to make a thread.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor

_dead: set[str] = set()


class MonitoredThread(threading.Thread):
    """A thread that fails the liveness probe if `target` raises. Returning is a normal end.

    It is a daemon thread, so one that waits for a hung server cannot delay the exit.
    `critical=False` is for a one-off job whose failure a restart would not fix.
    """

    def __init__(self, name: str, target: Callable[[], object], *, critical: bool = True) -> None:
        super().__init__(name=name, target=target, daemon=True)
        self._critical = critical

    def run(self) -> None:
        try:
            super().run()
        except BaseException:
            if self._critical:
                _dead.add(self.name)
            raise  # Python prints the traceback.


def dead_threads() -> list[str]:
    """The names of the critical threads that an exception has ended."""
    return sorted(_dead.copy())


def thread_pool(name: str, workers: int) -> Executor:
    """Runs a batch of calls in parallel. An exception goes to its future and ends no thread."""
    return ThreadPoolExecutor(workers, name)
