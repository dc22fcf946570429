"""A snapshot as HTML or JSON. Every text is redacted first, and escaped after."""

import contextlib
import io
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup
from msgspec.structs import asdict, replace

from actors.page.selection import MAX_SEARCH_LENGTH, TABS, Query, select
from actors.page.snapshot import ActorNode, Snapshot
from actors.status.pacing import paced
from actors.status.report import Report
from adapters.core.redaction import redacted, without_secrets
from adapters.core.text import counted, printable, short_duration, utc_time

_REFRESH_SECONDS = 5
_MAX_TEXT_LENGTH = 1000
_UNESCAPED = bytes(range(ord(" "), ord("~") + 1)).replace(b"\\", b"")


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
    troubled = [row for row in paced(snapshot.report.names) if row.has_warning]
    pieces = _templates.get_template("page.html").generate(
        **snapshot._asdict(),
        query=query,
        selection=select(snapshot.report, snapshot.root, query),
        down=sum(not row.healthy.total for row in paced(troubled)),
        troubled=len(troubled),
    )
    return "".join(paced(pieces)).encode()


def status_json(snapshot: Snapshot, report: Report) -> bytes:
    """What `svcmirror status -o json` prints, and what only the daemon knows."""
    document = {
        "as_of": utc_time(snapshot.taken_at),
        "replica": snapshot.replica._asdict(),
        "holds": [hold._asdict() for hold in snapshot.holds],
        "notes": snapshot.notes,
        **replace(report, names=()).to_json(),
    }
    del document["names"]
    return _joined(_ending_in_list(document, "names", ([_encoded(row)] for row in report.names)))


def tree_json(snapshot: Snapshot) -> bytes:
    head = b'{"as_of":%b,"root":' % _encoded(utc_time(snapshot.taken_at))
    return _joined(
        chain([head], _actor_json(snapshot.root) if snapshot.root else [b"null"], [b"}"])
    )


def _actor_json(actor: ActorNode) -> Iterable[bytes]:
    own = asdict(actor)
    del own["troubled"]
    if not actor.children:
        return [_encoded(own)]
    del own["children"]
    return _ending_in_list(own, "children", map(_actor_json, actor.children))


def _ending_in_list(
    fields: dict[str, Any], key: str, items: Iterable[Iterable[bytes]]
) -> Iterator[bytes]:
    """An object in pieces, since an encoder holds the interpreter lock until it is done."""
    yield _encoded(fields | {key: []}).removesuffix(b"]}")
    for number, item in enumerate(items):
        if number:
            yield b","
        yield from item
    yield b"]}"


def _joined(pieces: Iterable[bytes]) -> bytes:
    """Unlike `join`, it never holds the whole twice."""
    body = io.BytesIO()
    body.writelines(paced(pieces))
    return body.getvalue()


def _encoded(part: Any) -> bytes:
    with contextlib.suppress(UnicodeEncodeError):
        encoded = msgspec.json.encode(part)
        # With nothing to escape, no secret is disguised, and one search covers all of its texts.
        if not encoded.translate(None, _UNESCAPED) and redacted(text := encoded.decode()) == text:
            return encoded
    # Python's own encoder also takes a text that is not valid Unicode.
    return json.dumps(without_secrets(msgspec.to_builtins(part))).encode()
