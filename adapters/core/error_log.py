"""Logs an error that repeats only once, and logs its recovery."""

import logging


class ErrorLog:
    """The latest error of an operation that is tried again and again, such as a watch.

    `failure` is logged as a warning when the error appears or changes, and `recovery`, if given,
    when the operation next succeeds. Both lines have `fields`.
    """

    def __init__(
        self, log: logging.Logger, failure: str, recovery: str | None = None, **fields: object
    ) -> None:
        self.error: str | None = None  # None while the operation works.
        self._log = log
        self._failure = failure
        self._recovery = recovery
        self._fields = fields
        self._kind: str | None = None

    def failed(
        self, error: str, *, kind: str | None = None, exc_info: BaseException | None = None
    ) -> None:
        """Errors of one `kind` count as the same error, even if their texts differ."""
        kind = error if kind is None else kind
        is_new, self._kind, self.error = kind != self._kind, kind, error
        if is_new:
            extra = {**self._fields, "error": error}
            self._log.warning(self._failure, extra=extra, exc_info=exc_info)

    def succeeded(self) -> None:
        if self.error is None:
            return
        self.error = self._kind = None
        if self._recovery:
            self._log.info(self._recovery, extra=self._fields)
