"""Hypothesis, set to try the same examples on every run and on any machine."""

from hypothesis import HealthCheck, settings

# An alphabet of what trips parsers. Drawing from all of Unicode costs seconds on a first run.
AWKWARD = "aenx019 ,.-_/=:@%{}[]\\\"'\t\r\n\0\x1b\x7f\x85\u2028\ufeff\U000e0001é²😀"


def repeatable(examples: int = 60) -> settings:
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
