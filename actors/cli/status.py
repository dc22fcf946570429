"""`svcmirror status`: what callers find behind each name, and what is wrong with it."""

import contextlib
import json
import shutil
import sys
import time
from collections.abc import Iterable
from typing import NoReturn

import click
from msgspec.structs import replace

from actors.app.flows.catalog import flow_builders
from actors.app.flows.imports import ImportSettings
from actors.app.settings import Settings
from actors.cli.dry_run import session
from actors.cli.output import say, say_json
from actors.cli.progress import progress
from actors.cli.sectioned import SectionedCommand
from actors.cli.status_reader import StatusReader
from actors.cli.status_text import MAX_ROWS, details, fitted, not_listed, overview
from actors.status.report import Report
from adapters.core.errors import Unavailable
from adapters.core.options import Parsed
from adapters.core.redaction import without_secrets
from adapters.core.text import unquoted
from adapters.core.write_fence import WriteFence


def _parse_name(text: str) -> str:
    if not unquoted(text):
        raise ValueError("it is empty: write a registry's name, such as cart, or shop/cart")
    return unquoted(text)


@click.command(cls=SectionedCommand)
@click.argument("name", required=False, type=Parsed("name", _parse_name))
@click.option(
    "-o", "--output", type=click.Choice(["text", "json"]), default="text", help="JSON has it all."
)
@click.option("-w", "--watch", is_flag=True, help="Keep reading, and show each change.")
@click.option("--all", "unfold", is_flag=True, help=f"List every name, not only {MAX_ROWS}.")
def status(settings: Settings, name: str | None, output: str, watch: bool, unfold: bool) -> int:
    """Show what callers find behind each name, and what is wrong; write nothing.

    NAME is a registry's name in any case, NAMESPACE/SERVICE or an imported host. The exit status
    is 1 if it has no healthy instance. Give it the daemon's options.

    \b
      svcmirror status --to-eureka http://eureka:8761/eureka
      svcmirror status CART --to-eureka http://eureka:8761/eureka
    """
    fence = WriteFence(read_only=True)
    command = _Status(name, as_json=output == "json", fold=not unfold)
    builders = flow_builders(settings, fence, also_obeyed=["--import-interval"])
    with (
        session(builders, settings, fence) as opened,
        contextlib.closing(StatusReader(settings, fence, opened)) as reader,
    ):
        if watch:
            command.watch(reader, settings[ImportSettings].import_interval)
        return command.show(reader)


class _Status:
    """One run of the command: what was asked for, and in which form."""

    def __init__(self, name: str | None, *, as_json: bool, fold: bool) -> None:
        self._name, self._as_json, self._fold = name, as_json, fold

    def show(self, reader: StatusReader) -> int:
        with progress("Reading"):
            report = self._read(reader)
        if self._as_json:
            say_json(report.to_json())
        else:
            for line in self._lines(report):
                say(line)
        if report.unread or self._name is None:
            return int(bool(report.unread))
        rows = report.listed_as(self._name)
        return int(not (rows and all(row.healthy.total for row in rows)))

    def watch(self, reader: StatusReader, interval: float) -> NoReturn:
        shown = None
        while True:
            try:
                report = self._read(reader)
            except Unavailable as error:
                report = Report((), (), (str(error),))
            if report != shown:
                self._show_change(report)
            shown = report
            time.sleep(interval)

    def _show_change(self, report: Report) -> None:
        if self._as_json:
            click.echo(json.dumps(without_secrets(report.to_json())))
            return
        lines = [time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), *self._lines(report)]
        if sys.stdout.isatty():
            click.clear()
            columns, rows = shutil.get_terminal_size()
            lines = fitted(lines, columns, max(2, rows - 2))  # Trouble must not scroll away.
        for line in [*lines, ""]:
            say(line)

    def _read(self, reader: StatusReader) -> Report:
        everything = reader.read(self._name)
        if self._name is None:
            return everything
        found = reader.with_gate_problems(everything.about(self._name))
        if found.unread or found.listed_as(self._name):
            return found
        return replace(found, problems=(not_listed(self._name, found, everything), *found.problems))

    def _lines(self, report: Report) -> Iterable[str]:
        return overview(report, fold=self._fold) if self._name is None else details(report)
