"""A mistake in one Service's annotations loses none of its records."""

import pytest

from adapters.core.model import Severity
from tests.services.scene import HTTP, MAX_VALUE, endpoint, port, serving

GOOD = {"name": "front", "port": "http", "weight": "5"}
TYPOS = [
    ({"port": "htpp"}, "PortNotFound", "http (80)"),
    ({"port": "70000"}, "InvalidAnnotation", "65535"),
    ({"weight": "heavy"}, "InvalidAnnotation", "whole number"),
    ({"name": "front end"}, "InvalidAnnotation", "letters"),
    ({"enabled": "flase"}, "InvalidAnnotation", '"true" or "false"'),
    ({"targets": "eurka"}, "InvalidAnnotation", "eureka"),
    ({"address-mode": "pods"}, "InvalidAnnotation", "cluster-ip"),
    ({"address-mode": "node-port"}, "AddressModeUnfit", "change its type"),
    ({"health-path": "http://web/up"}, "InvalidAnnotation", "/actuator/health"),
    ({"name": "", "nmae": "front"}, "InvalidAnnotation", "svcmirror/name"),
    ({"name": "", "svcmirror.io/name": "front"}, "InvalidAnnotation", "svcmirror/name"),
    ({"meta.note": "x" * (MAX_VALUE + 1)}, "RecordRejected", "shorten"),
]


@pytest.mark.parametrize(("typo", "reason", "mend"), TYPOS)
def test_a_typo_is_reported_and_the_workload_still_rolls(typo, reason, mend):
    scene = serving(say=GOOD)
    scene.service(say=GOOD | typo)
    [problem] = scene.desired().problems
    assert problem.reason == reason
    assert mend in problem.mend

    scene.slice(endpoint("10.0.0.1", "web-1", terminating=True), endpoint("10.0.0.2", "web-2"))
    found = scene.only()
    assert (found.name, found.address, found.weight) == ("front", "10.0.0.2", 5)

    scene.service(say=GOOD)
    assert (scene.reasons(), scene.desired().incomplete) == ([], False)


@pytest.mark.parametrize("typo", [typo for typo, _, _ in TYPOS])
def test_after_a_restart_stored_records_stay_while_their_endpoints_are_ready(typo):
    scene = serving(say=GOOD | typo)
    scene.slice(endpoint("10.0.0.2", ready=False), name="b")
    desired = scene.desired()
    assert (desired.incomplete, desired.waiting, desired.records) == (True, False, {})
    assert (desired.serving, desired.dead) == ({"10.0.0.1", "10.96.0.7"}, {"10.0.0.2"})


def test_a_typo_does_not_keep_a_record_on_a_port_that_has_moved():
    scene = serving(say=GOOD)
    scene.service(say=GOOD | {"weight": "heavy"}, ports=[HTTP | {"targetPort": 4000}])
    scene.slice(endpoint("10.0.0.1", "web-1"), ports={"http": 4000})
    assert (scene.dialled(), scene.desired().incomplete) == (["10.0.0.1:4000"], False)


def test_after_a_restart_records_on_nodes_are_kept_too():
    ports = [HTTP | {"nodePort": 30080}]
    scene = serving(type="NodePort", ports=ports, say={"address-mode": "node-prot"})
    assert scene.desired().waiting
    scene.node("n1", InternalIP="192.168.0.1")
    scene.list_nodes()
    assert not scene.desired().waiting
    assert "192.168.0.1" in scene.desired().serving


def test_a_typo_does_not_turn_a_disabled_service_on():
    scene = serving(say={"enabled": "false"})
    scene.service(say={"enabled": "flase"})
    assert (scene.dialled(), scene.reasons()) == ([], ["InvalidAnnotation"])


def test_a_misspelled_opt_in_does_not_opt_out():
    scene = serving(policy={"opt_in": True}, say={"enabled": "true"})
    scene.service(say={"enabeld": "true"})
    assert (scene.dialled(), scene.reasons()) == (["10.0.0.1:3000"], ["InvalidAnnotation"])


def test_a_key_that_resembles_none_of_ours_is_only_reported():
    scene = serving(say={"colour": "blue"})
    assert (scene.dialled(), scene.reasons()) == (["10.0.0.1:3000"], ["UnknownAnnotation"])


def test_a_port_renamed_under_its_annotation_is_still_followed():
    scene = serving(say={"port": "http"})
    scene.service(say={"port": "http"}, ports=[HTTP | {"name": "web"}])
    scene.slice("10.0.0.2", ports={"web": 3000})
    scene.wait(2)
    assert (scene.dialled(), scene.reasons()) == (["10.0.0.2:3000"], ["PortNotFound"])


def test_last_good_settings_never_keep_a_port_that_the_service_has_lost():
    say = {"port": "http", "address-mode": "cluster-ip"}
    scene = serving(say=say)
    scene.service(say=say, ports=[port("api", 81)])
    assert not scene.desired().records
    assert "10.96.0.7" not in scene.desired().serving


def test_a_recreated_service_inherits_nothing():
    scene = serving(say=GOOD)
    scene.service(say={"weight": "heavy"}, metadata={"uid": "another"})
    assert scene.dialled() == []


def test_a_pod_that_the_registry_refuses_harms_no_other():
    scene = serving()
    scene.slice("10.0.0.2", name="b")
    scene.pod("web-1", {"note": "x" * (MAX_VALUE + 1)})
    desired = scene.desired()
    assert (scene.dialled(), scene.reasons()) == (["10.0.0.2:3000"], ["RecordRejected"])
    assert desired.incomplete
    assert "10.0.0.1" in desired.serving  # So the record that it had stays.
    scene.pod("web-1")
    assert (len(scene.instances()), scene.reasons()) == (2, [])


@pytest.mark.parametrize("prefix", ["svcmirror/meta.", "consul.hashicorp.com/service-meta-"])
@pytest.mark.parametrize("word", ["traffic", "via", "guest-of", "owner", "digest", "omitted"])
def test_a_meta_key_that_svcmirror_writes_itself_is_reported(prefix, word):
    say = {f"{prefix}svcmirror-{word}": "10", "meta.svcmirror-team": "pay"}
    scene = serving(say=say, policy={"consul_annotations": True})
    [problem] = scene.desired().problems
    assert (problem.reason, problem.severity) == ("ReservedMetadata", Severity.WARNING)
    assert f"{prefix}svcmirror-{word}" in problem.cause
    assert ("svcmirror/traffic" in problem.mend) == (word == "traffic")
    assert f"svcmirror-{word}" not in scene.only().metadata
    assert scene.only().metadata["svcmirror-team"] == "pay"
