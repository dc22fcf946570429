"""A lasting fault reads the same at each attempt. Every new text costs an Event and a log line."""

import threading

import pytest

from adapters.controllers.transcoding.annotations import Exposure
from adapters.controllers.transcoding.channel import NoReflection, Security, Unreachable
from adapters.controllers.transcoding.filters import FilterInputs
from adapters.controllers.transcoding.objects import Revision
from adapters.controllers.transcoding.routes import ReflectionRoutes
from adapters.controllers.transcoding.temporary import TemporaryObjects
from adapters.core.errors import Rejected
from adapters.core.model import ObjectRef, OwnerMark
from adapters.core.scope import Scope
from adapters.core.write_fence import WriteFence
from adapters.kube.client import ApiError

CART = ObjectRef("Deployment", "shop", "cart")
INPUTS = FilterInputs(
    Revision(CART, "uid", "cart-1", "uid-1", 1, {"app": "cart"}, {}), Exposure(9090)
)


class FullNamespace:
    """It has many ready Pods, and no quota left for a Service."""

    def request(self, method, path, *, query=None, body=None):
        if method == "POST":
            message = f'services "{body["metadata"]["name"]}" is forbidden: exceeded quota'
            raise ApiError(403, {"message": message}, path)
        owned = {"ownerReferences": [{"kind": "ReplicaSet", "uid": "uid-1"}]}
        ready = {"conditions": [{"type": "Ready", "status": "True"}]}
        statuses = (ready | {"podIP": f"127.0.0.{number}"} for number in range(1, 30))
        return {"items": [{"metadata": owned, "status": status} for status in statuses]}


@pytest.mark.parametrize(
    ("fault", "saying"),
    [
        (NoReflection, "does not offer gRPC reflection"),
        (lambda address: Unreachable(f"{address} did not answer"), "exceeded quota"),
    ],
    ids=["each Pod answers", "no route works"],
)
def test_cause_names_nothing_that_an_attempt_chose_at_random(fault, saying):
    def describe_api(config, *_):
        raise fault(config.address)

    client, mark = FullNamespace(), OwnerMark("here", "default", "transcoding")
    temporary = TemporaryObjects(
        client, WriteFence(), mark, Scope(), sweep_interval=60, with_ingresses=False
    )
    routes = ReflectionRoutes(client, describe_api, Security(), "{name}", 1, True, temporary, None)

    def problem():
        with pytest.raises(Rejected) as raised:
            routes.reflect(INPUTS, threading.Event())
        return raised.value.problem

    [only] = {problem() for _ in range(20)}
    assert saying in only.cause
