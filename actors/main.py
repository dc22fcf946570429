"""The entry point of `svcmirror` and `python -m actors.main`."""

import gc
import os
import signal
import sys


def main() -> None:
    # Importing takes a moment. A container's first process ignores signals that it does not
    # handle, and the two user signals would end any other.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    signal.signal(signal.SIGINT, lambda *_: sys.exit(0))
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)

    # Python has None for a stream that was closed before it started, as by `>&-`.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115

    gc.disable()  # Modules live for ever, so looking for garbage among them is wasted.
    from actors.cli.entry import run
    from adapters.core.redaction import redact_tracebacks

    gc.freeze()
    gc.enable()
    redact_tracebacks()
    sys.exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
