"""A Spring Cloud application that calls one service without a pause."""

import threading
from collections import Counter
from typing import Self

import requests

from tests.harness.servers.base import direct_session
from tests.harness.servers.eureka import SpringClient
from tests.harness.support.waiting import TIMEOUT, eventually


class Caller:
    """Has the client make one call after another, so that its round robin gives exact shares."""

    def __init__(self, client: SpringClient, service: str) -> None:
        self.answers: list[str] = []
        self.failures: list[str] = []
        self._url = f"{client.origin}/call/{service}"
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._call, daemon=True)

    def sample(self, calls: int) -> Counter[str]:
        """How many of the next `calls` each address answered."""
        start = len(self.answers)
        eventually(lambda: len(self.answers) >= start + calls, what=f"{calls} more calls")
        return Counter(self.answers[start : start + calls])

    def _call(self) -> None:
        with direct_session() as session:
            while not self._stopping.is_set():
                try:
                    reply = session.get(self._url, timeout=TIMEOUT)
                except requests.RequestException as error:
                    self.failures.append(str(error))
                else:
                    (self.answers if reply.ok else self.failures).append(reply.text)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
