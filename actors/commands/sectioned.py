"""A command that takes the daemon's options, and is given them as Settings."""

from collections.abc import Sequence
from typing import Any

import click

from actors.flows.catalog import SECTIONS
from actors.settings import Settings


class SectionedCommand(click.Command):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._sections = {section.title: section.options() for section in SECTIONS}
        self._shared = [option for options in self._sections.values() for option in options]
        self.params = [*self.params, *self._shared]

    def invoke(self, ctx: click.Context) -> Any:
        values = {str(option.name): ctx.params.pop(str(option.name)) for option in self._shared}
        ctx.params["settings"] = Settings.parse(SECTIONS, values)
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        own = [parameter for parameter in self.get_params(ctx) if parameter not in self._shared]
        groups: dict[str, Sequence[click.Parameter]] = {"Options": own, **self._sections}
        for title, parameters in groups.items():
            with formatter.section(title):
                formatter.write_dl([row for p in parameters if (row := p.get_help_record(ctx))])
