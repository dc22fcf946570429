"""How many calls a target gets at one time.

In: the latency and the outcome of each call, from the call queue. Out: `limit`.
"""

from dataclasses import dataclass

_MIN_SAMPLE_SECONDS = 0.25
_GROWTH, _SLOW_DOWN, _ERROR_CUT = 1.5, 0.75, 0.5
_MAX_ERROR_SHARE = 0.2
_MAX_SLOWDOWN = 2.0  # Of the latency, against the lowest seen since the limit began to grow.
# Beyond this the interpreter is the bottleneck, and more calls would only wait in our process.
_MAX_CALLS_PER_SECOND = 20_000


@dataclass(slots=True)
class _Sample:
    started_at: float
    calls: int = 0
    failures: int = 0
    seconds: float = 0.0
    peak_in_flight: int = 0


class ConcurrencyLimit:
    """A limit between `minimum` and `maximum` that follows the load, as TCP's window does.

    | In the last round of calls                       | The limit            |
    |--------------------------------------------------|----------------------|
    | Over a fifth failed                              | Halves               |
    | They took over twice as long as they used to     | Shrinks by a quarter |
    | It was reached                                   | Grows by half        |
    | Under half of it was used                        | Shrinks by a quarter |
    """

    def __init__(self, minimum: int, maximum: int) -> None:
        self.limit = minimum
        self._minimum, self._maximum = minimum, max(minimum, maximum)
        self._base_latency = 0.0
        self._sample: _Sample | None = None

    def observe(self, started_at: float, now: float, *, in_flight: int, failed: bool) -> None:
        """Takes in a finished call. `in_flight` counts that one too."""
        sample = self._sample = self._sample or _Sample(started_at)
        sample.calls += 1
        sample.failures += failed
        sample.seconds += now - started_at
        sample.peak_in_flight = max(sample.peak_in_flight, in_flight)
        if sample.calls >= sample.peak_in_flight and now >= sample.started_at + _MIN_SAMPLE_SECONDS:
            self._sample = None
            scaled = round(self.limit * self._factor(sample))
            self.limit = max(self._minimum, min(self._maximum, scaled))

    def _factor(self, sample: _Sample) -> float:
        latency = sample.seconds / sample.calls
        if sample.failures > _MAX_ERROR_SHARE * sample.calls:
            return _ERROR_CUT
        # At the minimum it is not our load that makes the server slow, so that is its new normal.
        is_minimal = self.limit == self._minimum
        self._base_latency = latency if is_minimal else min(self._base_latency, latency)
        if latency > _MAX_SLOWDOWN * self._base_latency or 2 * sample.peak_in_flight < self.limit:
            return _SLOW_DOWN
        is_reached = sample.peak_in_flight >= self.limit
        return _GROWTH if is_reached and self.limit < _MAX_CALLS_PER_SECOND * latency else 1.0
