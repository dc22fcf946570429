"""The options that set the pace of the tree."""

from dataclasses import dataclass

import click

from adapters.core.options import DURATION, Section, option


@dataclass(frozen=True)
class TimingSettings(Section):
    """The intervals, holds and rates of every flow."""

    title = "Timing"

    heartbeat_interval: float = option("Between renewals.", default="30s", type=DURATION)
    retry_interval: float = option(
        "The longest wait before a failed call is retried.", default="10s", type=DURATION
    )
    resync_interval: float = option(
        "Between comparisons of the target with what is wanted.", default="60s", type=DURATION
    )
    removal_hold: float = option(
        "How long a mass removal that nobody announced is held.", default="5m", type=DURATION
    )
    refill_rate: int = option(
        "Records a second written into a registry that lost or refused them.",
        default=1000,
        type=click.IntRange(min=1),
        metavar="N",
    )
    on_exit: str = option(
        "What a clean stop does with our records.",
        default="keep",
        type=click.Choice(["keep", "deregister"], case_sensitive=False),
    )
