"""A snapshot as HTML or JSON. Every text is redacted first, and escaped after."""

import json
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup
from msgspec.structs import replace

from actors.page.selection import MAX_SEARCH_LENGTH, TABS, Query, select
from actors.page.snapshot import ActorNode, Snapshot
from actors.status.report import Report
from adapters.core.redaction import redacted, without_secrets
from adapters.core.text import counted, printable, short_duration, utc_time

_REFRESH_SECONDS = 5
_MAX_TEXT_LENGTH = 1000


def _shown(value: object) -> object:
    """Is given each `{{ value }}` before it is escaped. Markup is a macro's own output."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    text = redacted(value)
    return printable(text[:_MAX_TEXT_LENGTH]) + ("…" if len(text) > _MAX_TEXT_LENGTH else "")


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("actors.page"),
    autoescape=True,
    finalize=_shown,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    shown=_shown, counted=counted, duration=short_duration, moment=utc_time, number="{:,}".format
)
_templates.globals.update(
    TABS=TABS, REFRESH_SECONDS=_REFRESH_SECONDS, MAX_SEARCH_LENGTH=MAX_SEARCH_LENGTH
)


def page_html(snapshot: Snapshot, query: Query) -> bytes:
    query = query._replace(q=redacted(query.q))  # Links repeat it, percent-encoded.
    troubled = [row for row in snapshot.report.names if row.has_warning]
    return (
        _templates.get_template("page.html")
        .render(
            **snapshot._asdict(),
            query=query,
            selection=select(snapshot.report, snapshot.root, query),
            down=sum(not row.healthy.total for row in troubled),
            troubled=len(troubled),
        )
        .encode()
    )


def status_json(snapshot: Snapshot, report: Report) -> bytes:
    """What `svcmirror status -o json` prints, and what only the daemon knows."""
    document = {
        "as_of": utc_time(snapshot.taken_at),
        "replica": snapshot.replica._asdict(),
        "holds": [hold._asdict() for hold in snapshot.holds],
        "notes": snapshot.notes,
        **replace(report, names=()).to_json(),
    }
    names = [_encoded(msgspec.to_builtins(row)) for row in report.names]
    return msgspec.json.encode(_fields(document) | {"names": names})


def tree_json(snapshot: Snapshot) -> bytes:
    root = _encoded_actor(snapshot.root) if snapshot.root else None
    return msgspec.json.encode({"as_of": utc_time(snapshot.taken_at), "root": root})


def _encoded_actor(actor: ActorNode) -> msgspec.Raw:
    own = actor._replace(children=())._asdict()
    if not actor.children:
        return _encoded(own)
    children = [_encoded_actor(child) for child in actor.children]
    return msgspec.Raw(msgspec.json.encode(_fields(own) | {"children": children}))


def _fields(document: dict[str, Any]) -> dict[str, msgspec.Raw]:
    return {key: _encoded(value) for key, value in document.items()}


def _encoded(part: Any) -> msgspec.Raw:
    """Part by part, since an encoder holds the interpreter lock until it is done.

    Python's own encoder also takes a text that is not valid Unicode.
    """
    return msgspec.Raw(json.dumps(without_secrets(part)))
