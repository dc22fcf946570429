"""How many of a Service's addresses fit its share of traffic. No state, no I/O.

| Asked | Other healthy instances | Ready Pods | Registered | Reached |
|-------|-------------------------|------------|------------|---------|
| 0%    | Any number              | 5          | 0          | 0%      |
| 5%    | 9                       | 5          | 1          | 10%     |
| 10%   | 9                       | 5          | 1          | 10%     |
| 25%   | 9                       | 5          | 3          | 25%     |
| 25%   | 0                       | 5          | 5          | 100%    |
| 100%  | 9                       | 5          | 5          | 35.7%   |
"""

from collections.abc import Mapping

from adapters.core.traffic import FULL, TrafficShare


def instances_within_share(percent: int, ready: int, others: Mapping[int, int]) -> int:
    """`others` counts the name's other healthy instances by the share that their writers ask for.

    Only those with a larger share count, and a VM's is 100%. If two capped writers counted each
    other, each one's change would change the other's number again, perhaps for ever.
    """
    if percent == 0:
        return 0
    larger = sum(count for asked, count in others.items() if asked > percent)
    if not larger:
        return ready
    return min(ready, max(1, percent * larger // (FULL - percent)))


def why_share_differs(share: TrafficShare, others: Mapping[int, int], self_registered: int) -> str:
    """Empty if the asked share is the one reached."""
    total = sum(others.values())
    excess = FULL * share.instances - share.asked * (share.instances + total)
    capped = sum(count for asked, count in others.items() if asked <= share.asked < FULL)
    reasons = (
        (share.asked > 0 and not share.instances, "it has no instance to register"),
        (excess == 0, ""),
        (excess > 0 and share.instances == self_registered, "its Pods register themselves"),
        (not total, "no other instance is healthy, so all of its own are registered"),
        (
            excess > 0 and capped == total,
            "no other instance asks for a larger share, so all of its own are registered",
        ),
        (excess > 0, "one instance is the least that it can have"),
        (share.instances >= share.ready, "all of its instances are registered"),
        (capped > 0, "instances that ask for the same share or less make no room for it"),
    )
    return next((why for holds, why in reasons if holds), "one more instance would exceed it")
