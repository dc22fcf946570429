"""How the demo speaks."""

import shlex
import textwrap
from collections.abc import Iterable, Sequence

import click


def heading(text: str) -> None:
    click.secho(f"\n== {text}", bold=True)


def say(text: str) -> None:
    click.echo(textwrap.indent(text.rstrip("\n"), "   "))


def command(*lines: Sequence[object]) -> None:
    """One command, broken over these lines."""
    text = " \\\n         ".join(shlex.join(map(str, line)) for line in lines)
    click.secho(f"   $ {text}", fg="cyan")


def table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say("   ".join(map(str.ljust, row, widths)).rstrip())


def listed(addresses: Iterable[str]) -> str:
    return " ".join(sorted(addresses))
