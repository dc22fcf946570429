"""Finds the owner that marks our records, and remembers it for a start without the cluster."""

import logging
import threading
from concurrent.futures import Future
from pathlib import Path

import click
import tenacity

from actors.app.flows import assembly
from actors.app.settings import OWNER, ClusterSettings, Settings
from actors.app.state_files import state_file, write_line
from actors.reconcile.timing import TimingSettings
from adapters.core import backoff
from adapters.core.error_log import ErrorLog
from adapters.core.errors import BadSetting, Unavailable
from adapters.core.threads import MonitoredThread
from adapters.kube.client import KubeClient

log = logging.getLogger(__name__)

_FIRST_ANSWER_TIMEOUT = 5.0


class OwnerSearch:
    """A thread that asks the cluster for its identity until it answers.

    `found` then holds the owner, or BadSetting. Until then `guess` is the owner that an earlier
    run remembered, or --owner-hint, or None.
    """

    def __init__(self, settings: Settings, kube: KubeClient) -> None:
        self.found: Future[str] = Future()
        self.guess: str | None = None
        self._settings = settings
        self._kube = kube
        self._tried = threading.Event()
        self._error_log = ErrorLog(log, "cluster unreachable")

    def start(self) -> None:
        """Waits for the first attempt, but not for long: our records need their heartbeats."""
        cluster = self._settings[ClusterSettings]
        if cluster.owner:
            self.found.set_result(cluster.owner)
            return
        self.guess = _recall(self._kube.server) or cluster.owner_hint
        MonitoredThread("owner", self._run).start()
        heartbeat = self._settings[TimingSettings].heartbeat_interval
        self._tried.wait(min(heartbeat, _FIRST_ANSWER_TIMEOUT))

    def _run(self) -> None:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(self._is_transient),
            wait=backoff.policy(self._settings[TimingSettings].retry_interval),
            before_sleep=self._report,
        )
        try:
            owner = retrying(assembly.find_owner, self._settings, self._kube)
            _remember(self._kube.server, owner)
        except Exception as error:  # The main thread raises it.
            self.found.set_exception(error)
        else:
            self.found.set_result(owner)
        self._tried.set()

    def _is_transient(self, error: BaseException) -> bool:
        # An API server that is coming back refuses everybody until it has read its roles.
        is_returning = bool(self.guess and self._error_log.error)
        return isinstance(error, Unavailable) or (isinstance(error, BadSetting) and is_returning)

    def _report(self, state: tenacity.RetryCallState) -> None:
        self._error_log.failed(str(state.outcome and state.outcome.exception()))
        self._tried.set()


def _file_for(server: str) -> Path:
    return state_file("owner", server.rstrip("/"))


def _recall(server: str) -> str | None:
    try:
        return str(OWNER.convert(_file_for(server).read_text("utf-8-sig"), None, None))
    except (OSError, RuntimeError, ValueError, click.BadParameter):
        return None  # It is written anew once the cluster answers, with a warning if that fails.


def _remember(server: str, owner: str) -> None:
    if _recall(server) == owner:
        return
    try:
        write_line(_file_for(server), owner)
    except (OSError, RuntimeError) as error:
        mend = (
            "a restart while the API server is down would renew nothing: "
            "set XDG_STATE_HOME to a writable directory, or give --owner"
        )
        log.warning("owner not remembered", extra={"error": str(error), "mend": mend})
