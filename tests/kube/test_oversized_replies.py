"""A reply over the limit does not stop an informer for good."""

import contextlib

import pytest

from adapters.core.errors import Unavailable
from adapters.http.errors import ReplyTooLarge
from adapters.kube.client import LIMITS
from adapters.kube.objects import SERVICES
from adapters.kube.watcher import WatchInformer
from tests.http.scripted import answer
from tests.kube.kubeconfigs import connect

HUGE = answer(200, b" " * (LIMITS.max_bytes + 1))
EMPTY = answer(200, b'{"items": [], "metadata": {"resourceVersion": "1"}}')


def test_a_page_is_asked_for_in_halves_and_an_event_brings_a_new_listing(scripted):
    server = scripted(HUGE, EMPTY, HUGE, answer(500))
    informer = WatchInformer(connect(server=server.url), SERVICES, None, 60)
    with pytest.raises(Unavailable, match="answered 500"):
        while True:
            with contextlib.suppress(ReplyTooLarge):
                informer.read()
    first, halved, watch, again = (request.target for request in server.requests)
    assert (halved, again) == (first.replace("limit=40", "limit=20"), first)
    assert "watch=true" in watch
