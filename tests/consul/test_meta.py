import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from adapters.core.errors import Rejected
from adapters.core.model import ObjectRef, OwnerMark
from adapters.registries.consul.meta import fitted

SOURCE = ObjectRef("Service", "shop", "cart")
FIXED = OwnerMark("east", "default", "consul").metadata(SOURCE)


def test_keys_are_rewritten_and_none_is_lost_to_another():
    meta = fitted({"a.b": "dot", "a_b": "plain", "consul-x": "reserved"}, {}, SOURCE)
    assert meta == {"a_b": "plain", "a_b_2e7336dc": "dot", "consul_x": "reserved"}


def test_a_long_value_is_measured_in_bytes_and_its_key_is_named():
    assert fitted({"note": "é" * 256}, {}, SOURCE)
    with pytest.raises(Rejected, match="'note' has 514 bytes"):
        fitted({"note": "é" * 257}, {}, SOURCE)


def test_surplus_labels_are_left_out_and_named_but_never_the_mark(caplog):
    labels = {f"label{number:02}": "x" for number in range(60)} | {"a.rewritten/one": "x"}
    meta = fitted(labels, FIXED, SOURCE)
    assert len(meta) == 64
    assert FIXED.items() <= meta.items()
    assert [(r.object, r.keys) for r in caplog.records] == [(str(SOURCE), ("a_rewritten_one",))]


def test_boot_admins_keys_are_spelled_its_way_too_and_outlast_any_labels():
    labels = {f"a{number:02}": "x" for number in range(70)}
    needed = {"management.port": "81", "gRPC_port": "90", "weight": "5"}
    read = {"management-port": "81", "gRPC_port": "90", "weight": "5"}
    assert fitted(needed, {}, SOURCE) == read | {"management_port": "81"}
    assert read.items() <= fitted(labels | needed, FIXED, SOURCE).items()


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), max_examples=50)
@given(
    st.dictionaries(
        st.text(max_size=5) | st.sampled_from([*FIXED, "consul-", "k" * 200, "k" * 201]),
        st.text(max_size=5),
    )
)
def test_any_keys_come_out_valid_and_distinct(metadata):
    meta = fitted(metadata, FIXED, SOURCE)
    assert all(re.fullmatch(r"(?!consul-)[A-Za-z0-9_-]{1,128}", key) for key in meta)
    assert FIXED.items() <= meta.items()
    assert len(meta) == min(64, len(metadata | FIXED))
