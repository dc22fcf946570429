"""Keeps the holders of contested names across a restart, for a process that has no Lease."""

import contextlib
import logging
import time

from actors.app.state_files import state_file, write_line
from adapters.core.error_log import ErrorLog
from adapters.core.name_memory import HolderMemory

log = logging.getLogger(__name__)

# svcmirror may have run on another machine meanwhile, so an old file is not believed.
_MAX_AGE = 24 * 3600.0
_RENEW_INTERVAL = 3600.0
_RETRY_INTERVAL = 10.0
_MEND = "set XDG_STATE_HOME to a writable directory, or use --leader-elect"


class HolderFile:
    """One registry's HolderMemory in the state directory. There is a file only during a contest.

    Making one reads the file. `process` tells apart the processes of one machine.
    """

    def __init__(self, memory: HolderMemory, process: str) -> None:
        self._memory = memory
        self._key = f"{process} {memory.key}"
        self._error_log = ErrorLog(log, "name holders not remembered", mend=_MEND)
        self._saved: str | None = None
        self._renew_at = 0.0
        with contextlib.suppress(OSError, RuntimeError, ValueError):
            file = state_file("holders", self._key)
            if time.time() - file.stat().st_mtime < _MAX_AGE:
                self._saved = file.read_text("utf-8")
                memory.suggest(self._saved)

    def save(self, now: float) -> None:
        """Call it often, on a thread that may block. It writes only what has changed."""
        has_work = self._memory.has_holders or self._saved or self._error_log.error
        if self._memory.suggested or not has_work:
            return
        _, text = self._memory.annotation()
        if text == self._saved and now < self._renew_at:
            return
        self._saved, self._renew_at = text, now + _RENEW_INTERVAL
        try:
            file = state_file("holders", self._key)
            if text:
                write_line(file, text)
            else:
                file.unlink(missing_ok=True)
        except (OSError, RuntimeError) as error:
            self._renew_at = now + _RETRY_INTERVAL
            self._error_log.failed(str(error), kind="write")  # The text may name a random draft.
        else:
            self._error_log.succeeded()
