"""The files in which a process leaves what its successor on this machine cannot find out."""

import hashlib
import os
import tempfile
from pathlib import Path


def state_file(kind: str, key: str) -> Path:
    """Raises RuntimeError without a home directory. The key is hashed: a URL may hold a login."""
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    if not state.is_absolute():  # Unset, or to be ignored, by the XDG specification.
        state = Path.home() / ".local" / "state"
    return state / "svcmirror" / f"{kind}-{hashlib.sha256(os.fsencode(key)).hexdigest()[:32]}"


def write_line(file: Path, line: str) -> None:
    """Replaces the file in one step, so that a crash leaves either version whole."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        with (draft := Path(scratch, file.name)).open("w", encoding="utf-8") as text:
            print(line, file=text, flush=True)
            os.fsync(text.fileno())
        draft.replace(file)
