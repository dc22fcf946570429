"""Puts the trees of a log on standard output, once or as they change."""

import itertools
import json
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec
from rich.console import Console
from rich.live import Live
from rich.text import Text

from actors.cli.treeview.render import Filter, Line, as_json, as_text, plain
from actors.cli.treeview.replay import Replay
from actors.cli.treeview.run import Actor, Run

REFRESH_INTERVAL = 0.5

_ASCII_GUIDES = str.maketrans({"│": "|", "├": "|", "└": "`", "─": "-", "…": "..."})


@dataclass(frozen=True)
class Screen:
    """The output of `svcmirror tree`: text or JSON, printed once or redrawn."""

    replay: Replay
    filter: Filter
    fold: bool
    json: bool

    def show(self) -> None:
        console = Console()
        if self.json:
            self._write(console, _indented(self._document()))
        elif console.is_terminal and not console.options.ascii_only:
            console.print(Text("\n").join(map(_styled, self._lines())), soft_wrap=True)
        else:
            self._write(console, self._plain())

    def follow(self, changes: Iterable[bool]) -> None:
        """`changes` yields at least every REFRESH_INTERVAL: whether any event has come."""
        console = Console()
        if console.is_terminal and not (self.json or console.options.ascii_only):
            self._redraw(console, _paced(changes))
            return
        for _ in filter(None, _paced(changes)):
            if self.replay.current_runs():
                self._write(console, self._document() if self.json else self._plain() + "\n")

    def _redraw(self, console: Console, ticks: Iterable[bool]) -> None:
        try:
            with Live(console=console, auto_refresh=False, transient=True) as live:
                for _ in ticks:
                    # One line more than fits, so that the display marks the cut.
                    lines = itertools.islice(self._lines(time.time()), console.height + 1)
                    page = Text("\n", no_wrap=True, overflow="ellipsis").join(map(_styled, lines))
                    live.update(page or "Waiting for svcmirror's log.", refresh=True)
        finally:
            self.show()

    def _trees(self, now: float | None = None) -> Iterator[tuple[Run, Actor, float]]:
        for run in self.replay.current_runs():
            as_of = run.last_at if now is None or run.has_ended else max(now, run.last_at)
            yield run, self.filter.apply(run.root), as_of

    def _lines(self, now: float | None = None) -> Iterator[Line]:
        for number, tree in enumerate(self._trees(now)):
            if number:
                yield []
            yield from as_text(*tree, fold=self.fold)

    def _plain(self) -> str:
        return "\n".join(map(plain, self._lines()))

    def _document(self) -> str:
        return json.dumps({"runs": [as_json(*tree) for tree in self._trees()]})

    def _write(self, console: Console, text: str) -> None:
        if console.options.ascii_only:
            text = text.translate(_ASCII_GUIDES)
        shown = text.encode(console.encoding, "replace").decode(console.encoding)
        print(shown, file=console.file, flush=True)


def _styled(line: Line) -> Text:
    return Text.assemble(*line)


def _indented(document: str) -> str:
    try:
        return msgspec.json.format(document, indent=2)  # Many times as fast as Python's encoder.
    except msgspec.DecodeError:  # A lone surrogate.
        return json.dumps(json.loads(document), indent=2)


def _paced(changes: Iterable[bool]) -> Iterator[bool]:
    """Yields whether anything changed, once each REFRESH_INTERVAL and once at the end."""
    changed, due = False, time.monotonic() + REFRESH_INTERVAL
    for change in changes:
        changed |= change
        if time.monotonic() >= due:
            yield changed
            changed, due = False, time.monotonic() + REFRESH_INTERVAL
    yield changed
