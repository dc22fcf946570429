"""What annotations mean, and which revision they are applied to."""

import pytest

from adapters.controllers.transcoding.annotations import TRANSFLECT, Exposure, read_exposure
from adapters.controllers.transcoding.filters import FilterInputs
from adapters.controllers.transcoding.objects import Deployment, Revision, newest, ready_addresses
from adapters.core.annotations import PREFIX
from adapters.core.errors import Rejected
from adapters.core.model import ObjectRef

CART = ObjectRef("Deployment", "shop", "cart")


def read(annotations, prefix=PREFIX):
    given = {"port": "9090", **annotations}
    return read_exposure({prefix + key: value for key, value in given.items()}, "/default")


def revision(number=1, **fields):
    made = Revision(CART, "uid", f"cart-{number}", f"uid-{number}", number, {"app": "cart"}, {})
    return made._replace(**fields)


@pytest.mark.parametrize("prefix", [PREFIX, TRANSFLECT])
def test_every_annotation_is_read_under_either_prefix(prefix):
    annotations = {
        "port": ' "8081" ',
        "http-path-prefix": "/api",
        "include-grpc-services": "b.B, a.A,,\na.A",
        "json-errors": "True",
        "ignore-unknown-query-parameters": "yes",
    }
    assert read(annotations, prefix) == Exposure(8081, "/api", ("a.A", "b.B"), (), True, True)


def test_our_prefix_wins_over_transflects():
    assert read_exposure({f"{PREFIX}port": "0", f"{TRANSFLECT}port": "9090"}, "") is None


def test_port_zero_switches_it_off_whatever_else_is_wrong():
    assert read({"port": "0", "http-path-prefix": "{"}) is None


def test_exclude_list_overrides_the_include_list():
    exposure = read({"include-grpc-services": "a.A", "exclude-grpc-services": "b.B"})
    assert (exposure.include, exposure.exclude) == ((), ("b.B",))


@pytest.mark.parametrize(
    ("written", "meant"),
    [("api", "/api"), ("/api/", "/api"), ("//a//v1.2/", "/a/v1.2"), ("/", ""), (" ", "/default")],
)
def test_prefix_is_normalised(written, meant):
    assert read({"http-path-prefix": written}).prefix == meant


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("port", port) for port in ("", "grpc", "-1", "65536", "9090.0", "\u0669", "9" * 5000)),
        *(("http-path-prefix", path) for path in ("/a b", "/{id}", "/*", "/a:b", "/..", "/a?b")),
        ("exclude-grpc-services", "shop.Cart/Hello"),
        ("json-errors", "maybe"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_value_names_its_annotation(key, value):
    with pytest.raises(Rejected, match=f"annotation {PREFIX}{key}: "):
        read({key: value})


def test_newest_revision_is_by_number_and_of_this_very_deployment():
    namesakes = revision(11, deployment_uid="deleted")
    chosen = newest(Deployment(CART, "uid", {}), [revision(9), revision(10), namesakes])
    assert chosen.number == 10


@pytest.mark.parametrize(
    ("copied", "port"),
    [
        ({f"{TRANSFLECT}port": "8000"}, 8000),
        ({f"{PREFIX}port": "7000"}, 9090),
        ({f"{TRANSFLECT}port": "typo"}, 9090),
        ({}, 9090),
    ],
    ids=["a rollout moves it", "copy of a removed key", "typo since mended", "newly annotated"],
)
def test_old_revision_is_dialled_on_the_port_that_it_was_given(copied, port):
    deployment = Deployment(CART, "uid", {f"{TRANSFLECT}port": "9090"})
    inputs = FilterInputs.of(deployment, revision(annotations=copied), Exposure(9090))
    assert inputs.exposure.port == port


def test_pods_without_labels_get_no_filter_for_the_whole_namespace():
    unlabelled = revision(pod_labels={"pod-template-hash": "abc"})
    with pytest.raises(Rejected, match="whole namespace"):
        FilterInputs.of(Deployment(CART, "uid", {}), unlabelled, Exposure(9090))


def test_only_the_revisions_own_ready_pods_are_dialled():
    def pod(ip, ready="True", owner="uid-1", **metadata):
        return {
            "metadata": {"ownerReferences": [{"kind": "ReplicaSet", "uid": owner}], **metadata},
            "status": {"podIP": ip, "conditions": [{"type": "Ready", "status": ready}]},
        }

    pods = [
        pod("127.0.0.2"),
        pod("127.0.0.3", ready="False"),
        pod("127.0.0.4", owner="uid-2"),
        pod("127.0.0.5", deletionTimestamp="2030-01-01T00:00:00Z"),
        pod(None),
    ]
    assert ready_addresses(revision(), pods) == ["127.0.0.2"]
