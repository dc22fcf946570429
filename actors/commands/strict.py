"""A command that refuses two values for one option, where click would keep the last."""

import copy

import click

from adapters.errors import BadSetting


class StrictCommand(click.Command):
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


def repeated(option: str, setting: str, cause: str = "is given twice") -> BadSetting:
    """The error for two values of one setting."""
    fix = "keep one"
    if setting.startswith(("to_", "from_")) or setting == "consul_agent":
        fix = "for two registries, run one svcmirror for each, with its own --installation"
        if setting.endswith("eureka"):
            fix += f". The peers of one Eureka go in one list: --{setting.replace('_', '-')} A,B"
    return BadSetting(f"{option} {cause}, but takes one value: {fix}")
