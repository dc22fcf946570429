"""A status report as lines of text: a table of every name, or all that is known of a few."""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from actors.status.report import Finding, InstanceRow, NameRow, Report
from adapters.core.model import Severity
from adapters.core.text import counted, printable

MAX_ROWS = 40
_MAX_COLUMN = 120  # A longer cell pushes only its own line to the right.
_HEADER = ("NAME", "REGISTRY", "CLUSTER", "OTHERS", "OUTSIDE", "SHARE", "PROBLEM")
_LABELS = {Severity.WARNING: "problem", Severity.NORMAL: "note", Severity.NOTE: "note"}


def overview(report: Report, *, fold: bool) -> Iterator[str]:
    """Each list is cut to `MAX_ROWS`: when a registry empties, every name is in trouble."""
    limit = MAX_ROWS if fold else None
    troubled = [row for row in report.names if row.has_warning]
    quiet = [row for row in report.names if not row.has_warning]
    down = sum(not row.healthy.total for row in troubled)
    yield from _unread(report)
    if report.names or not report.unread:
        yield (
            f"{counted(len(report.names), 'name')}: {down:,} with no healthy instance, "
            f"{len(troubled) - down:,} with other problems"
            + (f"; {_nameless(report)}" if report.warnings else "")
        )
    room = limit and max(0, limit - len(troubled))
    if report.names:
        yield ""
        yield from _table([_HEADER, *map(_cells, [*troubled[:limit], *quiet[:room]])])
    if hidden := limit and troubled[limit:]:
        reasons = Counter(row.problems[0].reason for row in hidden).most_common()
        yield f"and more in trouble: {', '.join(f'{n:,} {reason}' for reason, n in reasons)}"
    if folded := len(quiet) - len(quiet[:room]):
        yield f"and {folded:,} more with no problem"
    if warnings := report.warnings:
        yield ""
        yield from _findings(warnings[:limit], "")
    if folded := len(warnings) - len(warnings[:limit]):
        yield f"and {folded:,} more problems"
    if limit and max(len(report.names), len(warnings)) > limit:
        yield "--all lists everything"


def details(report: Report) -> Iterator[str]:
    yield from _unread(report)
    yield from _findings(report.problems, "")
    for number, row in enumerate(report.names):
        if number or report.problems:
            yield ""
        yield from _name(row)


def not_listed(name: str, found: Report, everything: Report) -> Finding:
    """For a name that gives callers nothing. `found` is what `everything` has about it."""
    if found.names:
        mend = "call the object of that name as it is shown below, or change its svcmirror/name"
    elif found.problems:
        mend = ""  # Theirs follow.
    elif everything.warnings:
        mend = f"check the spelling, and read the {_nameless(everything)} in `svcmirror status`"
    else:
        mend = "check the spelling, or ask for NAMESPACE/SERVICE"
    return Finding("", "NotListed", f"no registry lists {name!r}", mend)


def fitted(lines: Sequence[str], columns: int, rows: int) -> list[str]:
    """As many lines as fill no more rows of a terminal, which wraps the long ones."""
    heights = (math.ceil(len(printable(line)) / columns) or 1 for line in lines)
    ends = list(itertools.accumulate(heights))
    if ends[-1] <= rows:
        return list(lines)
    count = bisect.bisect_left(ends, rows)
    return [*lines[:count], f"and {counted(len(lines) - count, 'more line')}"]


def _nameless(report: Report) -> str:
    return f"{counted(len(report.warnings), 'problem')} of objects without a name"


def _unread(report: Report) -> Iterator[str]:
    return (f"problem: {error}" for error in report.unread)


def _cells(row: NameRow) -> tuple[str, ...]:
    healthy = row.healthy
    counts = map(str, (healthy.this_cluster, healthy.other_clusters, healthy.outside))
    warnings = [each.cause for each in row.problems if each.severity is Severity.WARNING]
    if warnings and not row.instances:  # The counts say that it has none, so say why.
        warnings = warnings[1:] or [each.cause for each in row.problems[1:2]] or warnings
    problem = warnings[0] if warnings else ""
    if len(warnings) > 1:
        problem += f" (and {len(warnings) - 1} more)"
    return row.title, row.registry, *counts, _share(row), problem


def _share(row: NameRow) -> str:
    share = "-" if row.share is None else f"{row.share:g}%"
    return share if row.asked_share is None else f"{share} (asked {row.asked_share}%)"


def _name(row: NameRow) -> Iterator[str]:
    healthy = row.healthy
    counts = f"{healthy.total} of {len(row.instances)} instances healthy"
    yield f"{row.title} in {row.registry}: {counts}"
    if healthy.total:
        yield (
            f"  {healthy.this_cluster} in this cluster, {healthy.other_clusters} in other "
            f"clusters, {healthy.outside} outside; this cluster's share is {_share(row)}"
        )
    for source in row.sources:
        yield f"  source: {source}"
    for each in row.imported:
        state = f", {each.state}" if each.state else ""
        yield f"  imported as: {each.kind} {each.namespace}/{each.name} (host {each.host}{state})"
    yield from _findings(row.problems, "  ")
    if row.instances:
        yield ""
        yield from _table(
            [("ADDRESS", "STATUS", "ORIGIN", "ID"), *map(_instance, row.instances)], "  "
        )
    if row.missing:
        yield ""
        pods = ((each.pod or "-", each.address or "-", each.why) for each in row.missing)
        yield from _table([("MISSING POD", "ADDRESS", "WHY"), *pods], "  ")


def _instance(row: InstanceRow) -> tuple[str, ...]:
    status = row.status or ("healthy" if row.healthy else "unhealthy")
    duplicate = f" (duplicate of {row.duplicate_of})" if row.duplicate_of else ""
    return row.socket, status, row.origin, row.id + duplicate


def _findings(findings: Iterable[Finding], indent: str) -> Iterator[str]:
    for each in findings:
        about = f"{each.source}: " if each.source else ""
        yield f"{indent}{_LABELS[each.severity]}: {about}{each.cause} ({each.reason})"
        if each.mend:
            yield f"{indent}  mend: {each.mend}"


def _table(rows: Sequence[Sequence[str]], indent: str = "") -> Iterator[str]:
    cells = [list(map(printable, row)) for row in rows]
    columns = zip(*cells, strict=True)
    widths = [max(len(c) for c in column if len(c) <= _MAX_COLUMN) for column in columns]
    for row in cells:
        yield (indent + "  ".join(map(str.ljust, row, widths))).rstrip()
