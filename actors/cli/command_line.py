"""A command line once the replaced tools' flags are out of it."""

from typing import Any, NamedTuple

from adapters.core.errors import BadSetting
from adapters.registries.descriptor import all_registries


class CommandLine(NamedTuple):
    """Our own arguments, and the settings that a replaced tool's flags stand for."""

    arguments: list[str]  # Our own, as click reads them.
    switched_off: list[str]  # The settings given as `--switch=false`, which click cannot read.
    defaults: dict[str, Any]  # By setting: what a replaced tool's command line stands for.
    flags: dict[str, str]  # By setting: the replaced tool's flag that gave its default.


def repeated(option: str, setting: str, cause: str = "is given twice") -> BadSetting:
    """The error for two values of one setting."""
    fix = "keep one"
    if setting.startswith(("to_", "from_")) or setting == "consul_agent":
        fix = "for two registries, run one svcmirror for each, with its own --installation"
        flag = f"--{setting.replace('_', '-')}"
        for registry in all_registries():
            if registry.takes_peers and flag in (registry.export_flag(), registry.import_flag()):
                fix += f". The peers of one {registry.title} go in one list: {flag} A,B"
    return BadSetting(f"{option} {cause}, but takes one value: {fix}")
