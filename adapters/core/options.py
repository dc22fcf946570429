"""Declares each option once, as a typed field of a settings section."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import click

from adapters.core.text import parse_bool, parse_duration
from adapters.core.variables import is_service_link


class Parsed(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """A click type made from a function, whose ValueError says what is wrong and how to fix it."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(value, str):
            return value
        try:
            return self._parse(value.strip())
        except ValueError as error:
            self.fail(str(error), param, ctx)

    def split_envvar_value(self, rv: str) -> list[str]:
        return rv.replace(",", " ").split()


def _not_empty(text: str) -> str:
    """Else `--to-<registry> "$URL"` with the variable unset would silently turn the flow off."""
    if not text:
        raise ValueError("it is empty: give it a value, or leave it out")
    return text


def _positive_duration(text: str) -> float:
    if (seconds := parse_duration(text)) <= 0:
        raise ValueError(f"{text!r} must be longer than zero")
    return seconds


TEXT = Parsed("text", _not_empty)
DURATION = Parsed("duration", _positive_duration)
_SWITCH = Parsed("boolean", parse_bool)


def option(help: str, *, default: Any = None, type: Any = TEXT, **click_options: Any) -> Any:
    """The field `a_b` becomes `--a-b` and `SVCMIRROR_A_B`. `default` is written as users would."""
    declared = {"help": help, "type": type, **click_options}
    if click_options.get("multiple"):
        return dataclasses.field(default=(), metadata=declared)
    if default is None:
        return dataclasses.field(default=None, metadata=declared)
    declared |= {"default": default, "show_default": True}
    value = click.types.convert_type(type).convert(default, None, None)
    return dataclasses.field(default=value, metadata=declared)


def switch(help: str) -> Any:
    """An option without a value, which is off by default."""
    declared = {"help": help, "is_flag": True, "flag_value": True, "default": False}
    return dataclasses.field(default=False, metadata={**declared, "type": _SWITCH})


class _Option(click.Option):
    """An option that reads its environment variable as strictly as its flag."""

    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        # A Service named svcmirror-import sets SVCMIRROR_IMPORT_PORT.
        value = super().resolve_envvar_value(ctx)
        return None if value and is_service_link(str(self.envvar), value) else value

    def value_from_envvar(self, ctx: click.Context) -> Any:
        # click reads a switch's variable by itself, and takes whatever it does not know for false.
        return self.resolve_envvar_value(ctx) if self.is_flag else super().value_from_envvar(ctx)


@dataclasses.dataclass(frozen=True)
class Section:
    """Options that share a heading in `--help`. `__post_init__` may raise BadSetting."""

    title: ClassVar[str]

    @classmethod
    def options(cls) -> list[click.Option]:
        return [
            _Option(
                [f"--{field.name.replace('_', '-')}", *field.metadata.get("aliases", ())],
                envvar=f"SVCMIRROR_{field.name.upper()}",
                **{key: value for key, value in field.metadata.items() if key != "aliases"},
            )
            for field in dataclasses.fields(cls)
        ]

    def changed(self) -> list[str]:
        """The flags of the options that differ from their defaults."""
        return [
            f"--{field.name.replace('_', '-')}"
            for field in dataclasses.fields(self)
            if getattr(self, field.name) != field.default
        ]
