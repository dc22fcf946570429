"""What the Pods of one Service have in common is worked out once, and held once."""

from functools import partial

from adapters.core.interfaces import RecordFormat
from adapters.registries.eureka import shapes
from adapters.registries.eureka.registration import Lease
from tests.services.scene import MARK, Scene, endpoint


class EurekaFormat(RecordFormat):
    shape = staticmethod(partial(shapes.standard, mark=MARK, lease=Lease()))
    instance_of = staticmethod(shapes.instance_of)


def test_records_share_their_metadata_only_where_their_pods_are_alike():
    scene = Scene(EurekaFormat())
    scene.service()
    pods = [("v1", "a"), ("v1", "a"), ("v2", "a"), ("v1", "b"), ("v1", "a")]
    for number, (version, _) in enumerate(pods):
        scene.pod(f"web-{number}", {"version": version})
    endpoints = [
        endpoint(f"10.0.0.{number}", f"web-{number}") | {"zone": zone}
        for number, (_, zone) in enumerate(pods)
    ]
    scene.slice(*endpoints[:-1])
    scene.slice(*endpoints)  # A later Pod joins the earlier ones' copy.
    contents = sorted(record.content for record in scene.desired().records.values())
    assert [(each.metadata["version"], each.metadata["zone"]) for each in contents] == pods
    assert len({id(each.metadata) for each in contents}) == len(set(pods))
    assert len({id(each.port) for each in contents}) == 1
