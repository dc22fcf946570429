"""What the flows into one registry have in common about its names."""

from dataclasses import dataclass, field

from adapters.controllers.names.owners import NameOwners
from adapters.controllers.names.race import WATCH_SKEW, Race
from adapters.controllers.names.table import NameTable
from adapters.core.name_memory import HolderMemory
from adapters.core.scope import Shard


@dataclass(frozen=True)
class NamePolicy:
    """One registry's settings for names, and the state that outlives its flows' views."""

    owners: NameOwners = field(default_factory=NameOwners)
    reserve_for: float = 300.0
    memory: HolderMemory = field(default_factory=lambda: HolderMemory(""))
    table: NameTable = field(default_factory=NameTable)
    shard: Shard = field(default_factory=Shard)
    race_lasts: float = 300.0  # Long enough for two shards to list each other's first records.

    def new_race(self, now: float, *, watches: int) -> Race | None:
        """None without shards. A lone watch tells every shard the same order, so none waits."""
        if self.shard.total == 1:
            return None
        wait = 0.0 if watches == 1 and not self.table.is_shared else WATCH_SKEW
        return Race(now + wait, self.race_lasts)
