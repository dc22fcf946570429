"""How many calls a node that is no peer gets at one time."""

import pytest

from adapters.core.coroutines import gather
from adapters.core.model import Instance, ObjectRef, OwnerMark
from adapters.core.write_fence import WriteFence
from adapters.registries.eureka import replicator, shapes
from adapters.registries.eureka.client import EurekaClient
from adapters.registries.eureka.registration import Lease
from tests.harness.support.waiting import TIMEOUT
from tests.http.scripted import ScriptedServer, answer


@pytest.mark.parametrize(("one_fails_in", "most"), [(8, 32), (2, 8)])
def test_a_backlog_gets_more_calls_at_once_unless_many_fail(monkeypatch, one_fails_in, most):
    rounds = []

    def counted(multiplexer, coroutines):
        rounds.append(len(results := gather(multiplexer, coroutines)))
        return results

    monkeypatch.setattr(replicator, "gather", counted)
    monkeypatch.setattr(replicator, "_MAX_LATENESS", -TIMEOUT)
    answers = [answer(200 if number % one_fails_in else 500) for number in range(160)]
    source, mark = ObjectRef("Service", "shop", "cart"), OwnerMark("o", "i", "f")
    with ScriptedServer(*answers) as server:
        urls = f"{server.url}/peer,{server.url}/eureka"
        via, node = EurekaClient(urls, option="--x", fence=WriteFence(), timeout=TIMEOUT).nodes
        copies = replicator.Replicator(node, 8, 32)
        for port in range(1, 161):
            record = shapes.standard(Instance(source, "cart", "10.0.0.1", port), mark, Lease())
            copies.replicate(replicator.Step.CANCEL, record, via)
        copies.close()
    assert (sum(rounds), max(rounds)) == (160, most)
