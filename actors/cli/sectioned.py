"""A command that takes the daemon's options, and is given them as Settings."""

import os
from collections.abc import Sequence
from typing import Any

import click
from click.core import ParameterSource

from actors.app.flows.catalog import SECTIONS
from actors.app.settings import Settings
from actors.cli.command_line import CommandLine, repeated
from actors.cli.strict import StrictCommand
from adapters.core import variables
from adapters.core.errors import BadSetting

_GIVEN = (ParameterSource.COMMANDLINE, ParameterSource.ENVIRONMENT)
_OFTEN_NEEDED = ("namespace", "installation", "kubeconfig", "context")
_FOLDED = (
    "It takes all of the daemon's options and SVCMIRROR_* variables, such as --to-eureka URL. "
    "`svcmirror --help` lists them."
)


class SectionedCommand(StrictCommand):
    """A click command with every section's options, whose callback gets them as `settings`.

    Its context's `obj` is the CommandLine that its arguments came from.
    """

    lists_every_option = False  # In its help.

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._sections = {section.title: section.options() for section in SECTIONS}
        self._shared = [option for options in self._sections.values() for option in options]
        self.params = [*self.params, *self._shared]

    @property
    def valued(self) -> dict[str, bool]:
        """Whether each long option takes a value."""
        options = [param for param in self.params if isinstance(param, click.Option)]
        return {name: not o.is_flag for o in options for name in o.opts if name.startswith("--")}

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        line: CommandLine = ctx.obj
        ctx.default_map = line.defaults
        rest = super().parse_args(ctx, args)
        ctx.params.update(dict.fromkeys(line.switched_off, False))
        variables.refuse_unknown(os.environ, [str(option.envvar) for option in self._shared])
        for option in self._shared:
            if flag := line.flags.get(name := str(option.name)):
                asked = option.type_cast_value(ctx, line.defaults.get(name))
                if (asked or None) != (ctx.params[name] or None):
                    cause = f"is set by {flag} and also by itself or {option.envvar}"
                    raise repeated(option.opts[0], name, cause)
        self._refuse_unelected_lease(ctx)
        return rest

    def _refuse_unelected_lease(self, ctx: click.Context) -> None:
        """A user who gives a --lease option expects an election. Mere defaults do not count."""
        for option in self._shared:
            is_given = ctx.get_parameter_source(name := str(option.name)) in _GIVEN
            if name.startswith("lease_") and is_given and not ctx.params["leader_elect"]:
                raise BadSetting(f"{option.opts[0]} needs --leader-elect too")

    def invoke(self, ctx: click.Context) -> Any:
        values = {str(option.name): ctx.params.pop(str(option.name)) for option in self._shared}
        ctx.params["settings"] = Settings.parse(SECTIONS, values)
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        own = [p for p in self.get_params(ctx) if p not in self._shared]
        _write_section(ctx, formatter, "Options", [p for p in own if isinstance(p, click.Option)])
        if self.lists_every_option:
            for title, options in self._sections.items():
                _write_section(ctx, formatter, title, options)
        else:
            often = [option for option in self._shared if option.name in _OFTEN_NEEDED]
            _write_section(ctx, formatter, "Shared options", often)
            formatter.write_paragraph()
            with formatter.indentation():
                formatter.write_text(_FOLDED)


def _write_section(
    ctx: click.Context,
    formatter: click.HelpFormatter,
    title: str,
    params: Sequence[click.Parameter],
) -> None:
    with formatter.section(title):
        formatter.write_dl([row for param in params if (row := param.get_help_record(ctx))])
