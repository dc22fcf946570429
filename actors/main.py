"""The entry point of `svcmirror` and `python -m actors.main`."""

import signal
import sys


def main() -> None:
    # Importing takes a second. A container's first process ignores signals that it does not
    # handle, and the two user signals would end any other.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    signal.signal(signal.SIGINT, lambda *_: sys.exit(0))
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)

    from actors.cli import run

    sys.exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
