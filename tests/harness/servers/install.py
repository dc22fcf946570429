"""Gets every server now, so that no test spends its time limit on a download."""

import functools
import sys

from tests.harness.servers.eureka import built_apps
from tests.harness.servers.tools import CONDA_PACKAGES, Unavailable, tool, under_ci


def main() -> int:
    missing = 0
    for get in [*(functools.partial(tool, name) for name in CONDA_PACKAGES), built_apps]:
        try:
            get()
        except Unavailable as reason:
            missing += 1
            print(reason, file=sys.stderr)
    return 1 if missing and under_ci() else 0


if __name__ == "__main__":
    sys.exit(main())
