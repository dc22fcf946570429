"""Two flows into one registry have one allocation of names."""

import pytest

from adapters.controllers.names.claims import Claimant
from adapters.controllers.names.index import NameIndex
from adapters.controllers.names.policy import NamePolicy
from adapters.controllers.names.rules import Claim
from adapters.controllers.names.table import NameTable
from adapters.core.informer import Informer
from adapters.core.model import ObjectRef


class Flow:
    """One namespace that wants `web`, as the only object of a flow."""

    def __init__(self, policy, namespace):
        self.ref, self.informer = ObjectRef("Service", namespace, "web"), Informer("Service")
        self.index = NameIndex(namespace, policy, [self.informer], "rename it")
        self.index.put(self.ref, Claimant(frozenset({"web"}), Claim(may_have_records=True)), 0)

    def listed(self, *, has_records=False):
        self.index.listed(self.informer)
        self.index.observe([("web", self.ref.namespace, "")] if has_records else [])

    def outcome(self, now=0):
        self.index.recall()
        self.index.refresh(self.ref, "web", now, has_records=True)
        decision = self.index.decision(self.ref, "web", now)
        return "pending" if decision.pending else decision.problem and decision.problem.reason


@pytest.fixture
def flows():
    policy = NamePolicy()
    policy.table.is_shared = True
    return Flow(policy, "prod"), Flow(policy, "dev")


def test_the_flow_that_is_read_first_does_not_win(flows):
    prod, dev = flows
    dev.listed()
    assert dev.outcome() == "pending"
    prod.listed()
    assert dev.index.recall() == [dev.ref]
    assert (dev.outcome(), prod.outcome()) == ("NameContested", "NameContested")


def test_records_in_both_at_an_upgrade_keep_the_name_for_both(flows):
    for flow in flows:
        flow.listed(has_records=True)
        flow.outcome()
    assert [flow.outcome() for flow in flows] == ["NameShared", "NameShared"]


def test_a_name_passes_to_the_other_flow_after_its_reservation(flows):
    prod, dev = flows
    dev.listed()
    prod.listed(has_records=True)
    assert (prod.outcome(), dev.outcome()) == ("NameWanted", "NameTaken")
    prod.index.put(prod.ref, None, 10)
    assert (dev.outcome(309), dev.outcome(310)) == ("NameReserved", None)


def test_the_imports_copy_of_a_flow_sees_the_other_flow_and_disturbs_neither():
    policy = NamePolicy()
    policy.table.is_shared = True
    prod, dev = Flow(policy, "prod"), Flow(policy, "dev")
    dev.listed()
    prod.listed(has_records=True)
    assert (prod.outcome(), dev.outcome()) == ("NameWanted", "NameTaken")
    copy = Flow(NamePolicy(table=NameTable(policy.table)), "dev")
    copy.listed()
    assert (copy.outcome(), dev.outcome()) == ("NameContested", "NameTaken")
    prod.index.put(prod.ref, None, 10)
    assert copy.index.recall() == [copy.ref]
    assert copy.outcome(10) is None
