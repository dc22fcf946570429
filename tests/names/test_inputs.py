"""--name-owner, lists of namespaces and the Lease's annotation, as people may write them."""

import json

import pytest

from adapters.controllers.names.owners import NameOwners, OwnerRule
from adapters.core.model import GUEST_KEY, Instance, ObjectRef, OwnerMark
from adapters.core.name_memory import MAX_BYTES, HolderMemory
from adapters.registries.consul.meta import fitted
from adapters.registries.servicecomb.properties import properties_of

KEY = "svcmirror/name-holders.eureka"


@pytest.mark.parametrize("text", ["web=a,b", " WEB = A, b ", "'web=a,b'", 'web="b a"', "web=a,b,"])
def test_a_rule_as_people_type_it(text):
    assert OwnerRule.parse(text) == ("web", {"a", "b"})


@pytest.mark.parametrize("text", ["", "web", "web=", "=prod", "web=*", "a/b=c", "a=b=c", "[a]=b"])
def test_an_unusable_rule_is_refused(text):
    with pytest.raises(ValueError, match="PATTERN=NAMESPACE"):
        OwnerRule.parse(text)


@pytest.mark.parametrize("text", ["web=a,b,pay-*=c", "web=a,b pay-*=c", "web = a, b;\npay-* = c"])
def test_one_variable_holds_several_rules(text):
    rules = [OwnerRule.parse(each) for each in OwnerRule.split(text)]
    assert rules == [("web", {"a", "b"}), ("pay-*", {"c"})]


def test_the_most_precise_rule_wins_in_any_order():
    rules = [OwnerRule.parse(each) for each in ("*=a", "pay*=b", "pay-*=c", "pay=d")]
    for owners in (NameOwners(rules), NameOwners(reversed(rules))):
        found = [owners.of(name) for name in ("web", "payroll", "pay-eu", "pay")]
        assert found == [{"a"}, {"b"}, {"c"}, {"d"}]


@pytest.mark.parametrize("text", ["", "{", "[]", "3", '{"web":"prod"}', '{"web":[1]}', '{"a":[]}'])
def test_a_malformed_annotation_counts_for_nothing(text):
    memory = HolderMemory("eureka")
    memory.recall({KEY: text})
    assert (memory.take_news(), memory.annotation()) == ({}, (KEY, None))


def test_too_many_contested_names_never_make_the_lease_too_large(caplog):
    memory = HolderMemory("eureka")
    for number in range(5000):
        memory.remember(f"service-{number}", {"prod"})
    _, text = memory.annotation()
    assert MAX_BYTES - 30 < len(text) <= MAX_BYTES
    assert json.loads(text)["service-0"] == ["prod"]
    assert memory.annotation() == (KEY, text)
    assert caplog.messages == ["too many contested names"]


def test_too_much_metadata_never_displaces_a_guests_mark():
    source = ObjectRef("Service", "dev", "web")
    metadata = {f"k{number}": "x" * 30 for number in range(100)} | {GUEST_KEY: "p" * 63}
    instance = Instance(source, "web", "10.0.0.1", 80, metadata=metadata)
    in_servicecomb = properties_of(instance, OwnerMark("east", "default", "servicecomb"))
    for stored in (fitted(metadata, {}, source), in_servicecomb):
        assert (stored[GUEST_KEY], metadata.keys() <= stored.keys()) == ("p" * 63, False)
