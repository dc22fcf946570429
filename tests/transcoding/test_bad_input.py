"""The last good filter stays, its Deployment is told why, and the others go on."""

import pytest

from adapters.controllers.transcoding.envoy import MAX_DESCRIPTOR_BYTES
from tests.harness.support.waiting import eventually, eventually_equal
from tests.transcoding.workloads import config_of


def annotating(**annotations):
    changes = {key.replace("_", "-"): value for key, value in annotations.items()}
    return lambda each: each.annotate(changes)


def releasing(fault=lambda server: None, **options):
    def release(each):
        server = each.serve(**options)
        fault(server)
        each.release("v2")
        each.run_pod(server.host, "v2")

    return release


FAULTS = {
    "bad-port": (annotating(port="90 90"), "BadAnnotation", "svcmirror/port: '90 90'"),
    "bad-prefix": (annotating(http_path_prefix="/a{b"), "BadAnnotation", "'/a{b'"),
    "unknown-included": (annotating(include_grpc_services="a.B"), "UnknownGrpcService", "a.B"),
    "unknown-excluded": (annotating(exclude_grpc_services="c.D"), "UnknownGrpcService", "c.D"),
    "no-reflection": (releasing(versions=()), "NoReflection", "does not offer gRPC reflection"),
    "missing-import": (
        releasing(lambda server: server.withhold("shop/types.proto")),
        "MissingDescriptor",
        "shop/types.proto",
    ),
    "too-large": (
        releasing(lambda server: server.pad(2_000_000)),
        "DescriptorsTooLarge",
        "the descriptors take 20",
    ),
}


def test_each_fault_harms_only_its_own_deployment_across_a_restart(workload, transcode):
    faulty = {name: workload(name) for name in FAULTS}
    for each in faulty.values():
        each.start()
    daemon = transcode()
    good = {name: eventually(each.filter) for name, each in faulty.items()}

    for name, (cause, reason, saying) in FAULTS.items():
        cause(faulty[name])
        faulty[name].warning(reason, saying)
    eventually(lambda: daemon.metric("transflect_preprocess_error_total"))
    eventually(lambda: daemon.metric("transflect_operations_total", status="error", type="upsert"))

    daemon.kill()
    daemon = transcode()
    for _, reason, saying in FAULTS.values():
        eventually(
            lambda reason=reason, saying=saying: any(
                saying in event["cause"]
                for event in daemon.events("object has a problem", reason=reason)
            )
        )
    healthy = workload("healthy")
    healthy.start()
    eventually(healthy.filter)
    assert {name: each.filter() for name, each in faulty.items()} == good

    faulty["bad-prefix"].annotate({"http-path-prefix": "/mended"})
    eventually_equal(lambda: faulty["bad-prefix"].paths()["Hello"], "/mended/shop.Cart/Hello")


def test_hung_server_is_reported_and_holds_up_nobody(workload, transcode):
    hung = workload("hung")
    server = hung.start()
    daemon = transcode()
    good = eventually(hung.filter)
    server.answering.clear()
    hung.annotate({"http-path-prefix": "/api"})
    eventually_equal(lambda: server.reflections, 2)

    healthy = workload("healthy")
    healthy.start()
    eventually(healthy.filter)
    assert daemon.stop() == 0

    transcode("--grpc-timeout", "200ms")
    hung.warning("ReflectionUnreachable", "did not answer within 0.2s")
    assert hung.filter() == good


def test_server_that_is_mended_is_tried_again_with_no_other_change(workload, transcode):
    cart = workload("cart")
    server = cart.start()
    server.withhold("shop/types.proto")
    transcode()
    cart.warning("MissingDescriptor")
    assert cart.filter() is None
    server.withhold(None)
    eventually(cart.filter)


@pytest.mark.parametrize("padding", [300 * 1024, MAX_DESCRIPTOR_BYTES - 20_000])
def test_large_descriptors_are_stored_and_can_be_replaced(workload, transcode, padding):
    cart = workload("cart")
    cart.start().pad(padding)
    transcode()
    assert len(config_of(eventually(cart.filter))["proto_descriptor_bin"]) > padding
    cart.annotate({"http-path-prefix": "/api"})
    eventually_equal(lambda: cart.paths()["Hello"], "/api/shop.Cart/Hello")
