"""What the commands print, with secrets hidden and control characters escaped."""

import json
from typing import Any

import click

from adapters.core.redaction import redacted
from adapters.core.text import printable


def say(line: str = "", *, err: bool = False) -> None:
    click.echo(printable(redacted(line)), err=err)


def say_json(document: Any) -> None:
    click.echo(json.dumps(without_secrets(document), indent=2))


def without_secrets(data: Any) -> Any:
    """Redacts each text before it is serialised: escaping would disguise a secret."""
    if isinstance(data, dict):
        return {without_secrets(key): without_secrets(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [without_secrets(item) for item in data]
    return redacted(data) if isinstance(data, str) else data
