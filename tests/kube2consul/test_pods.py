import pytest

from adapters.controllers.kube2consul.tables import table
from adapters.core.model import ABSENT
from adapters.registries.consul.agent_service import AgentService, Check
from tests.kube2consul.objects import World, container, reasons, services_of

REST = {"NAME": "api", "TAGS": "protocol:REST"}
DEFAULT_LABELS = '"labels":{"visualRange":"1"}'


def declared(world=None, **attributes):
    return (world or World()).pod("cat-0", container(8080, **REST | attributes))


def test_a_pod_with_every_table():
    desired = declared(
        NAME="cat.api",
        NAMESPACE="prod",
        TAGS="protocol:REST,url:/v1,lb_policy:ip_hash",
        META_DATA="team:a",
        CHECK_HTTP="/health",
        CHECK_TIMEOUT="2s",
    )
    tags = (
        '"base":{"protocol":"REST","url":"/v1"}',
        '"lb":{"lb_policy":"ip_hash"}',
        '"labels":{"visualRange":"1"}',
        '"metadata":{"team":"a"}',
        '"ns":{"namespace":"prod"}',
        '"checks":{"http":"/health","interval":"10s","timeout":"2s"}',
    )
    check = Check("HTTP", "http://10.1.0.7:8080/health", "10s", "2s")
    assert services_of(desired) == [
        AgentService("cat-0-8080-cat-api-prod", "cat-api-prod", "10.1.0.7", 8080, tags, (check,))
    ]
    assert not desired.problems


@pytest.mark.parametrize(
    ("items", "body"),
    [
        (" a : 1 ,b:2", '"a":"1","b":"2"'),
        ("a:1,b:2,a:3", '"a":"1","b":"2"'),
        ("a:1,url:http://x,b:2", '"a":"1","b":"2"'),
        ("a:1,url:http://x", '"a":"1",'),
        ("a:1,", '"a":"1",'),
        ("a:1,a", '"a":"1"'),
        ('a:"q"', '"a":""q""'),
        ("bare", ""),
    ],
)
def test_tables_keep_kube2consuls_oddities(items, body):
    assert table("t", items) == f'"t":{{{body}}}'


@pytest.mark.parametrize(
    ("attributes", "labels"),
    [
        ({"ROUTE_LABELS": "ver:2"}, '"ver":"2","visualRange":"1"'),
        (
            {"ROUTE_LABELS": "ver:2", "TAGS": "visualRange:0,protocol:UI"},
            '"ver":"2","visualRange":"0"',
        ),
        (
            {"TAGS": "protocol:UI,network_plane_type:a|b"},
            '"network_plane_type":"a|b","visualRange":"1"',
        ),
    ],
)
def test_labels_are_gathered_and_a_pod_gets_no_prefix(attributes, labels):
    (service,) = services_of(declared(**attributes))
    assert (service.name, service.tags[1]) == ("api", f'"labels":{{{labels}}}')


def test_every_kind_of_check_in_order():
    attributes = {
        "CHECK_SCRIPT": "probe $SERVICE_IP $SERVICE_PORT",
        "CHECK_CMD": "status",
        "CHECK_TCP": "yes",
        "CHECK_HTTP": "/up",
        "CHECK_TTL": "30s",
        "CHECK_INTERVAL": "5s",
        "CHECK_TIMEOUT": "1s",
    }
    statuses = [{"name": "app", "containerID": "docker://dec0de"}]
    desired = World(allow_scripts=True).pod(
        "cat-0", container(8080, **REST, **attributes), ip="fd00::7", containerStatuses=statuses
    )
    (service,) = services_of(desired)
    assert service.checks == (
        Check("TTL", "30s"),
        Check("HTTP", "http://[fd00::7]:8080/up", "5s", "1s"),
        Check("TCP", "[fd00::7]:8080", "5s", "1s"),
        Check("Script", "check-cmd dec0de 8080 status", "5s"),
        Check("Script", "probe fd00::7 8080", "5s", "1s"),
    )
    assert service.tags[-1] == (
        '"checks":{"ttl":"30s","http":"/up","interval":"5s","timeout":"1s","tcp":"ok",'
        '"script":"status"}'
    )


def test_without_the_flag_a_script_check_is_skipped_but_the_pod_is_registered():
    desired = declared(CHECK_SCRIPT="true")
    (service,) = services_of(desired)
    assert (service.checks, reasons(desired)) == ((), ["ScriptCheckSkipped"])
    assert service.tags[-1] == '"checks":{"script":"true","interval":"10s"}'


def test_empty_check_values_are_ignored():
    (service,) = services_of(declared(CHECK_TCP="", CHECK_TTL=""))
    assert (service.checks, service.tags[-1]) == ((), DEFAULT_LABELS)


@pytest.mark.parametrize(
    ("attribute", "value"),
    [
        ("TAGS", "protocol"),
        ("TAGS", "protocol:"),
        ("TAGS", "url:/v1"),
        ("NAME", "a//b"),
        ("NAME", "consul"),
        ("CHECK_TTL", "30"),
        ("CHECK_TTL", "1ms"),
        ("CHECK_INTERVAL", "10 s"),
        ("CHECK_TIMEOUT", "-1s"),
        ("CHECK_HTTP", "health"),
        ("CHECK_HTTP", "@other.example/"),
    ],
)
def test_a_faulty_value_is_reported_by_its_key_and_spoils_no_other_entry(attribute, value):
    other = {"NAME_2": "other", "TAGS_2": "protocol:TCP"}
    desired = declared(CHECK_TCP="yes", **other, **{attribute: value})
    assert [service.name for service in services_of(desired)] == ["other"]
    (problem,) = desired.problems
    assert problem.cause.startswith(f"SERVICE_8080_{attribute} ")


def test_an_item_that_no_table_holds_is_reported():
    desired = declared(META_DATA="docs:http://x")
    assert (len(desired.records), reasons(desired)) == (1, ["TagItemDropped"])


def test_keys_count_only_in_their_own_container_and_with_a_literal_value():
    first, second = container(8080, **REST), container(9090, TAGS="protocol:TCP")
    first["env"].append({"name": "SERVICE_9090_NAME", "value": "astray"})
    second["env"].append({"name": "SERVICE_9090_NAME", "valueFrom": {"fieldRef": {}}})
    desired = World().pod("cat-0", first, second)
    assert [service.name for service in services_of(desired)] == ["api"]
    assert [problem.cause for problem in desired.problems] == [
        "SERVICE_9090_NAME is ignored: it names the port 9090, which is not declared",
        "SERVICE_9090_NAME is ignored: it takes its value from valueFrom",
        "SERVICE_9090_NAME is not set, so nothing is registered for it",
    ]


@pytest.mark.parametrize(
    "state",
    [{"ready": False}, {"phase": "Failed"}, {"metadata": {"deletionTimestamp": "2030-01-01"}}],
    ids=["unready", "failed", "terminating"],
)
def test_a_pod_that_does_not_serve_is_dead(state):
    desired = World().pod("cat-0", container(8080, **REST), **state)
    assert (desired.records, desired.serving, desired.dead) == ({}, set(), {"10.1.0.7"})


def test_a_pod_that_declares_nothing_is_not_kept():
    plain = {"name": "app", "env": [{"name": "SERVICE_NAME", "value": "api"}]}
    assert World().pod("cat-0", plain) == ABSENT
