"""Reads and writes the toy's directory."""

import contextlib
import json
from pathlib import Path

from adapters.core.errors import BadSetting, Unavailable
from adapters.core.write_fence import Access


class ToyClient:
    def __init__(self, url, option, fence, suffix):
        if not url.startswith("file://"):
            raise BadSetting(f"{option} cannot be used: start it with file://")
        self._directory = Path(url.removeprefix("file://"))
        self._fence = fence
        self._suffix = suffix

    def entries(self):
        with self._call(Access.READ):
            files = [file for file in self._directory.iterdir() if file.suffix == self._suffix]
            return {file.stem: json.loads(file.read_text()) for file in files}

    def put(self, key, entry):
        with self._call(Access.CHANGE):
            (draft := self._directory / f"{key}.draft").write_text(json.dumps(entry))
            draft.replace(self._directory / f"{key}{self._suffix}")

    def delete(self, key):
        with self._call(Access.CHANGE):
            (self._directory / f"{key}{self._suffix}").unlink(missing_ok=True)

    @contextlib.contextmanager
    def _call(self, access):
        self._fence.require(access)
        try:
            yield
        except OSError as error:
            raise Unavailable(str(error)) from None
