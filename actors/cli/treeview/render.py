"""A tree as rows of text, or as JSON data."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from msgspec.structs import replace

from actors.cli.treeview.run import STOPPED, UNKNOWN, Actor, Run
from adapters.core.text import counted, printable, short_duration, utc_time

FOLD_ABOVE = 10

_MAX_NAME_WIDTH = 80
_PARTIAL = "Part of the log is missing, so actors may be too. SIGUSR1 makes svcmirror log them all."

_duration = functools.lru_cache(maxsize=1024)(short_duration)


@dataclass(frozen=True)
class Filter:
    """Which actors to show: the options --path and --unhealthy."""

    paths: Sequence[str] = ()
    unhealthy: bool = False

    def apply(self, root: Actor) -> Actor:
        """A copy with only the actors that match, and their ancestors."""
        if not (self.paths or self.unhealthy):
            return root
        everything = not self.paths or any(not path.strip("/") for path in self.paths)
        return self._narrowed(root, on_path=everything) or replace(root, children={})

    def _narrowed(self, actor: Actor, *, on_path: bool) -> Actor | None:
        on_path = on_path or any(
            fnmatchcase(f"{actor.path}/", f"{path.strip('/')}/*") for path in self.paths
        )
        narrowed = (self._narrowed(child, on_path=on_path) for child in actor.children.values())
        children = {child.name: child for child in narrowed if child}
        if children or (on_path and not (self.unhealthy and actor.is_healthy)):
            return replace(actor, children=children)
        return None


Line = list[tuple[str, str]]  # Each piece of text, with its style in the words of rich.


def plain(line: Line) -> str:
    return "".join([text for text, _ in line])


class _Row(NamedTuple):
    guide: str
    label: str
    actor: Actor | None = None  # None for a folded group.


def as_json(run: Run, root: Actor, now: float) -> dict[str, Any]:
    def describe(actor: Actor) -> dict[str, Any]:
        return {
            "name": actor.name,
            "path": actor.path,
            "role": actor.role,
            "state": actor.state,
            "healthy": actor.is_healthy,
            "age": None if actor.started_at is None else max(0, int(now - actor.started_at)),
            "restarts": actor.restarts,
            "error": actor.error,
            "last_error": actor.last_error,
            "children": [describe(actor.children[name]) for name in sorted(actor.children)],
        }

    return {
        "run": run.id,
        "source": run.source,
        "as_of": utc_time(now),
        "complete": run.complete,
        "root": describe(root),
    }


def as_text(run: Run, root: Actor, now: float, *, fold: bool) -> Iterator[Line]:
    title = " ".join(filter(None, ("svcmirror", printable(run.source), f"run {run.id}")))
    yield [(title, "bold"), (f", as of {utc_time(now)}", "dim")]
    if not run.complete:
        yield [(_PARTIAL, "yellow")]
    rows = [_Row("", root.name, root), *_rows_below(root, "", fold=fold)]
    actors = [row for row in rows if row.actor]
    name_width = min(_MAX_NAME_WIDTH, max(len(row.guide + row.label) for row in actors))
    state_width = max(len(printable(row.actor.state)) for row in rows if row.actor)
    for guide, label, actor in rows:
        line = [(guide, "dim"), (label, "" if actor else "dim")]
        if actor:
            line.append((" " * (name_width - len(guide + label)), ""))
            line.append((f"  {printable(actor.state):{state_width}}", _colour(actor)))
            line.append((f"  {_age(actor, now):>6}", "dim"))
            if actor.restarts:
                line.append((f"  {counted(actor.restarts, 'restart')}", "yellow"))
            if actor.error:
                line.append((f"  {printable(actor.error)}", "red"))
            elif actor.last_error:
                line.append((f"  last error: {printable(actor.last_error)}", "dim"))
        yield line


def _rows_below(parent: Actor, indent: str, *, fold: bool) -> Iterator[_Row]:
    children = [parent.children[name] for name in sorted(parent.children)]
    quiet = {child.name: child for child in children if fold and _is_quiet(child)}
    folded = quiet if len(quiet) > FOLD_ABOVE else {}
    shown = [child for child in children if child.name not in folded]
    for child in shown:
        last = child is shown[-1] and not folded
        yield _Row(indent + ("└── " if last else "├── "), printable(child.name), child)
        if child.children:
            yield from _rows_below(child, indent + ("    " if last else "│   "), fold=fold)
    if folded:
        actors = (each for child in folded.values() for each in (child, *child.descendants()))
        counts = Counter((actor.role, actor.state) for actor in actors)
        parts = (f"{counted(count, role)} {state}" for (role, state), count in counts.items())
        yield _Row(f"{indent}└── ", f"… {', '.join(parts)}")


def _is_quiet(actor: Actor) -> bool:
    if actor.restarts or not actor.is_healthy:
        return False
    return not actor.children or all(map(_is_quiet, actor.children.values()))


def _colour(actor: Actor) -> str:
    if actor.state in (UNKNOWN, STOPPED):
        return "dim"
    if actor.error:
        return "bold red"
    return "green" if actor.is_healthy else "yellow"


def _age(actor: Actor, now: float) -> str:
    return "?" if actor.started_at is None else _duration(int(now - actor.started_at))
