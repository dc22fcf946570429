"""What the Pods of one Service have in common is worked out once, and held once."""

from functools import partial

from adapters.controllers.services.outlines import OutlineFormat
from adapters.core.interfaces import RecordFormat
from adapters.core.model import Instance, ObjectRef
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


def test_an_outline_stands_for_its_record_and_is_held_once():
    full, source = EurekaFormat(), ObjectRef("Service", "shop", "web")
    web = Instance(source, "web", "10.0.0.1", 80, metadata={"a": "b"}, tags=("c",), weight=2)
    instances = [web, web._replace(address="fd00::2")]
    outlines = OutlineFormat(full)
    records = [outlines.shape(each) for each in instances]
    assert records[0].content is records[1].content
    for record, stored in zip(records, map(full.shape, instances), strict=True):
        assert record._replace(content=stored.content) == stored
        assert outlines.instance_of(record) == full.instance_of(stored)
        assert outlines.instance_of(stored) == full.instance_of(stored)
