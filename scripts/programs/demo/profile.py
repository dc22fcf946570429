"""A file for `source`, which points a shell at the demo's servers."""

import contextlib
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from tests.harness.servers.tools import ROOT, Unavailable, tool


def write_profile(path: Path, options: Sequence[object], variables: Mapping[str, object]) -> None:
    """`options` are the daemon's: flags, each with its value unless it is a switch."""
    settings = {}
    for word in map(str, options):
        if word.startswith("--"):
            name = "SVCMIRROR_" + word[2:].upper().replace("-", "_")
        settings[name] = "true" if word.startswith("--") else word
    lines = [f"export {name}={_quoted(value)}" for name, value in {**variables, **settings}.items()]
    python = f"PYTHONPATH={_quoted(ROOT)} {_quoted(sys.executable)}"
    lines.append(f'svcmirror() {{ {python} -m actors.main "$@"; }}')
    with contextlib.suppress(Unavailable):  # The user may have one of their own.
        cache = f"--cache-dir={_quoted(path.parent)}"
        lines.append(f'kubectl() {{ {_quoted(tool("kubectl"))} {cache} "$@"; }}')
    path.write_text("\n".join(lines) + "\n")


def _quoted(value: object) -> str:
    return shlex.quote(str(value))
