"""What a Service's owner is told about its share of traffic.

No text here holds a count, or every change of a Pod or a VM would make a new Event.
"""

from collections.abc import Iterator

from adapters.core.annotations import PREFIX
from adapters.core.model import Problem, Severity
from adapters.core.traffic import FULL, TrafficShare

_KEY = f"{PREFIX}traffic"


def traffic_problems(share: TrafficShare, failure: str | None) -> Iterator[Problem]:
    """`failure` says why the name's other instances cannot be read."""
    asked = f"its share of traffic is {share.asked}%"
    if share.asked == 0 and share.instances:
        mend = "stop them from registering themselves: only svcmirror's own records are withdrawn"
        yield Problem("DrainIncomplete", f"{asked}, but its Pods register themselves", mend)
    elif share.asked == 0:
        mend = f"to send it calls, set {_KEY} above 0%, and remove a weight of 0"
        yield Problem("Drained", f"{asked}, so nothing is registered", mend, Severity.NORMAL)
    elif share.asked == FULL or not share.ready:
        return
    elif failure:
        cause = f"{failure}; the Service's share is not adjusted until they are read"
        yield Problem("TrafficUnknown", cause, f"mend that, or set {_KEY} to 100% for no cap")
    elif share.reached is None:
        yield Problem("TrafficPending", f"{asked}, and is not yet known", severity=Severity.NOTE)
    elif share.reached > share.asked:
        cause = f"{asked}, but it gets more: {share.why}"
        yield Problem("TrafficAboveCap", cause, severity=Severity.NORMAL)
    elif share.instances < share.ready:
        cause = f"{asked}, so only some of its ready instances are registered"
        yield Problem("TrafficCapped", cause, f"to send it more, raise {_KEY}", Severity.NORMAL)
