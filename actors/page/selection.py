"""The part of a snapshot that one request asks for. It is small, however large the snapshot is."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from actors.page.snapshot import ActorNode
from actors.status.pacing import paced
from actors.status.report import Finding, NameRow, Report
from adapters.core.model import Severity
from adapters.core.text import unquoted

NAMES_PER_PAGE = 50
MAX_SEARCH_LENGTH = 300
_MAX_CHILDREN = 25


class Tab(NamedTuple):
    """One of the page's filters."""

    label: str
    matches: Callable[[NameRow], bool]


TABS = {
    "all": Tab("All", lambda row: True),
    "problems": Tab("Problems", lambda row: row.has_warning),
    "outside": Tab("Outside", lambda row: 0 < row.healthy.outside == row.healthy.total),
    "moving": Tab("Moving", lambda row: 0 < row.healthy.outside < row.healthy.total),
    "pods": Tab("On Pods", lambda row: 0 == row.healthy.outside < row.healthy.total),
}


class BadQuery(ValueError):
    """A query string that cannot be obeyed. Its text says why."""


class Query(NamedTuple):
    """The page's query string."""

    q: str = ""
    show: str = "all"
    page: int = 1

    @classmethod
    def parse(cls, q: str = "", show: str = "all", page: str = "1") -> "Query":
        show, page = show.strip().lower(), page.strip()
        if len(q) > MAX_SEARCH_LENGTH:
            raise BadQuery(f"q is longer than {MAX_SEARCH_LENGTH} characters")
        if show not in TABS:
            raise BadQuery(f"show must be one of {', '.join(TABS)}")
        if not (page.isascii() and page.isdigit() and len(page) < 10 and int(page)):
            raise BadQuery("page must be a number from 1")
        return cls(unquoted(q), show, int(page))

    def url(self, show: str, page: int = 1) -> str:
        fields = Query(self.q, show, page)._asdict().items()
        return "?" + urlencode({k: v for k, v in fields if v != self._field_defaults[k]})


class Branch(NamedTuple):
    """An actor with the few of its children that are shown, those in trouble first."""

    actor: ActorNode
    troubled: int
    children: Sequence["Branch"]
    left_out: int


class Selection(NamedTuple):
    """One page of names, and the other problems and the actors that match the same search."""

    rows: Sequence[NameRow]
    counts: dict[str, int]  # By tab.
    page: int
    pages: int
    problems: Sequence[Finding]
    tree: Branch | None


def select(report: Report, root: ActorNode | None, query: Query) -> Selection:
    words = query.q.lower().split()
    found: Sequence[NameRow] = report.names
    if words:  # What `svcmirror status` would show for it comes first.
        exact = report.about(query.q).names
        seen = set(map(id, exact))
        found = [*exact, *(r for r in paced(found) if id(r) not in seen and _has(words, _texts(r)))]
    rows = list(filter(TABS[query.show].matches, paced(found)))
    pages = max(1, math.ceil(len(rows) / NAMES_PER_PAGE))
    page = min(query.page, pages)  # The list may have shrunk since the last refresh.
    shown = rows[(page - 1) * NAMES_PER_PAGE : page * NAMES_PER_PAGE]
    # An object's name need not look like the one that it is registered under.
    sources = {each.partition("/")[2] for row in shown for each in row.sources}

    def is_asked_for(actor: ActorNode) -> bool:
        return actor.name in sources or _has(words, (actor.path, actor.state, actor.error or ""))

    return Selection(
        rows=shown,
        counts={key: sum(map(tab.matches, paced(found))) for key, tab in TABS.items()},
        page=page,
        pages=pages,
        problems=[
            each
            for each in paced(report.problems)
            if (words or each.severity is Severity.WARNING)
            and _has(words, (each.source, each.reason, each.cause))
        ],
        tree=_branch(root, is_asked_for if words else None) if root else None,
    )


def _has(words: Sequence[str], texts: Iterable[str]) -> bool:
    text = " ".join(texts).lower()
    return all(word in text for word in words)


def _texts(row: NameRow) -> list[str]:
    return [
        row.title,
        row.registry,
        *row.sources,
        *(each.host for each in row.imported),
        *(f"{each.reason} {each.cause}" for each in row.problems),
        *(f"{each.socket} {each.pod} {each.status}" for each in row.instances),
        *(f"{each.address} {each.pod}" for each in row.missing),
    ]


def _branch(actor: ActorNode, is_asked_for: Callable[[ActorNode], bool] | None) -> Branch:
    """A search narrows each mirror's endpoints. The mirrors are always shown."""
    children = list(actor.children)
    if is_asked_for and actor.role == "mirror":
        children = [c for c in paced(children) if any(map(is_asked_for, (c, *c.children)))]
    children.sort(key=lambda child: not child.troubled)
    shown = [_branch(child, is_asked_for) for child in children[:_MAX_CHILDREN]]
    return Branch(actor, actor.troubled, shown, len(actor.children) - len(shown))
