"""The Node that the service moves to."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from tests.harness.support.cluster import Cluster, Pod, pod_address
from tests.harness.support.kube_api import Json
from tests.migration.application import DRAIN, Application


class Node:
    """A kubelet that runs the application in each Pod of a namespace, with a `preStop` sleep."""

    def __init__(self, cluster: Cluster) -> None:
        self.name = cluster.node()
        self.running: dict[Pod, Application] = {}
        self._cluster = cluster
        self._stop_at: dict[Pod, float] = {}
        self._stopping = threading.Event()

    def addresses(self) -> set[str]:
        """Of the Pods whose application runs, ready or not."""
        return {pod.ip for pod in list(self.running)}

    def _run(self) -> None:
        while not self._stopping.wait(0.2):
            for stored in self._cluster.list("Pod"):
                self._sync(stored)

    def _sync(self, stored: Json) -> None:
        metadata, status = stored["metadata"], stored["status"]
        pod = Pod(metadata["name"], status.get("podIP") or pod_address(), metadata["uid"])
        conditions = {each["type"]: each["status"] for each in status.get("conditions", ())}
        if "podIP" not in status:
            self._start(pod)
        elif "deletionTimestamp" in metadata:
            self._stop_after_drain(pod)
        elif conditions["Ready"] != "True":
            self._cluster.kubelet(pod)

    def _start(self, pod: Pod) -> None:
        self.running[pod] = Application(pod.ip)
        self._cluster.set_condition(pod, "Ready", False)
        status = {"phase": "Running", "podIP": pod.ip, "podIPs": [{"ip": pod.ip}]}
        self._cluster.patch("Pod", f"{pod.name}/status", {"status": status})

    def _stop_after_drain(self, pod: Pod) -> None:
        now = time.monotonic()
        if now > self._stop_at.setdefault(pod, now + DRAIN):
            self.running.pop(pod).stop()
            self._cluster.remove(pod)

    def __enter__(self) -> Self:
        self._loop = ThreadPoolExecutor(1).submit(self._run)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._loop.result()  # Raises what ended the loop, if anything did.
