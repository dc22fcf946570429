"""Refuses two values for one option, where click would keep the last."""

import copy

import click

from actors.cli.command_line import repeated


class StrictCommand(click.Command):
    """A click command that raises BadSetting if a single-valued option gets two values."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        params = [copy.copy(param) for param in self.params]
        single = [p for p in params if isinstance(p, click.Option) and not p.multiple]
        for option in single:
            option.multiple = True
        given, _, _ = click.Command(None, params=params).make_parser(ctx).parse_args(list(args))
        for option in single:
            if len(set(given.get(str(option.name), ()))) > 1:
                raise repeated(max(option.opts, key=len), str(option.name))
        return super().parse_args(ctx, args)
