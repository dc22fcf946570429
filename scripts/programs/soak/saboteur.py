"""Runs svcmirror with one rule broken, to show that the checker notices.

python -m scripts.programs.soak.saboteur SABOTAGE [svcmirror's options]
"""

import os
import sys

from actors.app.garbage import FullPasses
from actors.calls.call_queue import CallQueue
from actors.main import main
from adapters.core.model import OwnerMark
from adapters.registries.consul.catalog import ConsulCatalog
from adapters.registries.eureka.registry import EurekaRegistry


def drop_live() -> None:
    """Each heartbeat cancels its record, which is then registered again."""
    EurekaRegistry.arenew = EurekaRegistry.aderegister  # Its None reads as "not found".


def take_foreign() -> None:
    """Another installation's records pass for ours."""
    source_of = OwnerMark.source_of
    ours = {"svcmirror-installation": "default"}
    OwnerMark.source_of = lambda self, metadata: source_of(self, {**metadata, **ours})


def keep_dead() -> None:
    ConsulCatalog.deregister_all = lambda self, records: [None] * len(records)


def flood() -> None:
    create = CallQueue.__init__
    CallQueue.__init__ = lambda *args, **options: create(*args, **options | {"refill_rate": 1e9})


def leak() -> None:
    """A file descriptor for each listing of Eureka."""
    records = EurekaRegistry.records
    EurekaRegistry.records = lambda self: (os.open(os.devnull, os.O_RDONLY), records(self))[1]


def hoard() -> None:
    """4 KiB at each turn of the main loop, which is about 1 MiB a minute."""
    tick, kept = FullPasses.tick, []
    FullPasses.tick = lambda *args: (kept.append(os.urandom(4096)), tick(*args))[1]


if __name__ == "__main__":
    globals()[sys.argv.pop(1).replace("-", "_")]()
    main()
