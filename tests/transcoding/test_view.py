"""Which filter counts as a Deployment's last good one."""

import pytest

from adapters.controllers.transcoding.annotations import Exposure
from adapters.controllers.transcoding.envoy import Api
from adapters.controllers.transcoding.filters import FilterInputs, filter_record
from adapters.controllers.transcoding.objects import Deployment, Revision
from adapters.controllers.transcoding.reflection_pool import ReflectionPool
from adapters.controllers.transcoding.view import SkipCounts, TranscodingView
from adapters.core.informer import Change
from adapters.core.model import ObjectRef, OwnerMark
from adapters.core.write_fence import WriteFence
from tests.harness.views import refreshed

MARK = OwnerMark("here", "default", "transcoding")
CART = ObjectRef("Deployment", "shop", "cart")


def filter_owned_by(uid):
    revision = Revision(CART, uid, "cart-1", "uid-1", 1, {"app": "cart"}, {})
    return filter_record(MARK, FilterInputs(revision, Exposure(9090)), Api(b"", ()))


@pytest.mark.parametrize(
    ("annotations", "meant"),
    [
        ({"svcmirror/prot": "9090"}, "svcmirror/port"),
        (
            {"svcmirror/port": "9090", "svcmirror/exclude-grpc-service": "shop.Admin"},
            "svcmirror/exclude-grpc-services",
        ),
    ],
)
def test_a_misspelled_key_leaves_the_stored_filter_as_it_is(annotations, meant):
    reflections = ReflectionPool(None, WriteFence(), workers=1, max_wait=1)
    view = TranscodingView(
        MARK, "", reflections, {CART: filter_owned_by("first")}.get, SkipCounts()
    )
    deployment = Deployment(CART, "first", annotations)
    view.apply(Change("Deployment", ("shop", "cart"), deployment, announced=False), 0)
    desired = refreshed(view, CART, 0)
    [problem] = desired.problems
    assert (desired.incomplete, problem.mend) == (True, f"rename it {meant}")
    assert problem.cause.endswith("it keeps its last good filter")


@pytest.mark.parametrize("port", ["9090", "typo"], ids=["no ready Pod", "faulty"])
def test_namesake_does_not_restore_the_filter_that_went_with_its_predecessor(port):
    """The garbage collector would delete it each time. A relist shows no deletion in between."""
    stored = {CART: filter_owned_by("first")}
    reflections = ReflectionPool(None, WriteFence(), workers=1, max_wait=1)
    view = TranscodingView(MARK, "", reflections, stored.get, SkipCounts())

    def keeps_filter(uid):
        deployment = Deployment(CART, uid, {"svcmirror/port": port})
        view.apply(Change("Deployment", ("shop", "cart"), deployment, announced=False), 0)
        return refreshed(view, CART, 0).incomplete

    assert keeps_filter("first")
    stored.clear()
    assert keeps_filter("first")
    assert not keeps_filter("second")
    stored[CART] = filter_owned_by("second")
    assert keeps_filter("second")
