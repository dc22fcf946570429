"""The one backoff policy: exponential, with jitter."""

import tenacity

_FIRST_WAIT = 0.25
_MAX_DOUBLINGS = 32


def policy(longest: float) -> tenacity.wait.wait_base:
    """Half of each wait is fixed, so that bad luck with the jitter cannot make a busy loop."""
    first = min(_FIRST_WAIT, longest)
    fixed = tenacity.wait_exponential(multiplier=first / 2, max=longest / 2)
    return fixed + tenacity.wait_random_exponential(multiplier=first / 2, max=longest / 2)


def delay(failures: int, longest: float) -> float:
    """The policy's wait, for callers that set a timer instead of sleeping."""
    state = tenacity.RetryCallState(tenacity.Retrying(), None, (), {})
    state.attempt_number = min(failures, _MAX_DOUBLINGS)
    return policy(longest)(state)
