import json

import msgspec
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from adapters.controllers.kube2consul.keys import POD_ATTRIBUTES
from adapters.controllers.kube2consul.tables import table
from adapters.registries.consul.agent_service import registration, stored_record
from adapters.registries.consul.schema import NodeService
from tests.kube2consul.objects import MARK, World, annotations, container

thorough = settings(
    derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), max_examples=60
)

PIECES = [*',:|/."\n é', "protocol", "protocol:UI", "network_plane_type", "visualRange", "5s", "a"]
values = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
keys = st.tuples(
    st.sampled_from([*POD_ATTRIBUTES, "", "OTHER"]),
    st.sampled_from(["", "", "X", "_", "_1", "_a_b"]),
).map("".join)
damage = st.dictionaries(keys, values, max_size=4)

FRAGILE = {"NAME": "api", "TAGS": "protocol:REST"}
SOUND = {"NAME_sound": "sound", "TAGS_sound": "protocol:REST"}


def answers(attributes):
    world = World(allow_scripts=True)
    return [
        world.pod("cat-0", container(80, **attributes)),
        world.service("web", annotations(80, **attributes)),
    ]


@thorough
@given(damage)
def test_no_keys_harm_another_declaration_and_none_is_dropped_without_a_reason(attributes):
    for alone, together in zip(answers(SOUND), answers(FRAGILE | attributes | SOUND), strict=True):
        assert alone.records.items() <= together.records.items()
        assert len(together.records) > 1 or together.problems


@thorough
@given(damage)
def test_every_record_reads_back_from_its_registration_under_either_id(attributes):
    for desired in answers(FRAGILE | attributes | SOUND):
        for record in desired.records.values():
            for stored_as in (record.id, record.content.id):
                body = json.loads(json.dumps(registration(MARK, record, stored_as)))
                stored = msgspec.convert({**body, "Service": body["Name"]}, NodeService)
                assert stored_record(MARK, stored) == record


@thorough
@given(st.lists(st.tuples(st.text("abc", min_size=1, max_size=2), st.text("xy/.")), min_size=1))
def test_well_formed_items_make_json_in_which_the_first_of_a_key_wins(pairs):
    expected = {}
    for key, value in pairs:
        expected.setdefault(key, value)
    tag = table("base", ",".join(f" {key} : {value} " for key, value in pairs))
    assert json.loads(f"{{{tag}}}", object_pairs_hook=list) == [("base", list(expected.items()))]
