"""What the commands print, with secrets hidden and control characters escaped."""

import json
from typing import Any

import click

from adapters.core.redaction import redacted, without_secrets
from adapters.core.text import printable


def say(line: str = "", *, err: bool = False) -> None:
    click.echo(printable(redacted(line)), err=err)


def say_json(document: Any) -> None:
    click.echo(json.dumps(without_secrets(document), indent=2))
