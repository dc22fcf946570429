"""A view of objects as the API server sends them, in a time that the test sets."""

from adapters.controllers.services.policy import Policy
from adapters.controllers.services.view import ExportView
from adapters.core.errors import Rejected
from adapters.core.informer import Change, Informer
from adapters.core.interfaces import RecordFormat
from adapters.core.model import ObjectRef, OwnerMark, Record, record_id
from adapters.kube.objects import ENDPOINT_SLICES, NODES, PODS, SERVICES
from tests.harness.views import refreshed

MARK = OwnerMark("owner", "default", "eureka")
HTTP = {"name": "http", "port": 80, "targetPort": 3000}
MAX_VALUE = 100


def port(name, number, **fields):
    return {"name": name, "port": number, **fields}


def endpoint(address, pod=None, *, uid=None, node="", zone="", **conditions):
    entry = {"addresses": [address], "conditions": conditions, "nodeName": node, "zone": zone}
    if pod:
        entry["targetRef"] = {"kind": "Pod", "name": pod, "uid": uid or f"uid-{pod}"}
    return entry


class LazyInformer(Informer):
    was_started = False

    def start(self):
        self.was_started = True


class PlainFormat(RecordFormat):
    """A record's content is its Instance."""

    def shape(self, instance):
        return Record(record_id(MARK, instance), instance.source, instance, instance.address)

    def instance_of(self, record):
        return record.content


class Scene(PlainFormat):
    """Like the mirror, it asks only about the objects that the view names, and at `requeue_at`."""

    def __init__(self, record_format=None, **policy):
        self.now = 1000.0
        self.shaped = 0
        self.node_informer = LazyInformer("Node")
        self.view = ExportView(
            Policy("eureka", **policy), record_format or self, [self.node_informer]
        )
        self.answers = {}

    def shape(self, instance):
        self.shaped += 1
        if any(len(value) > MAX_VALUE for value in instance.metadata.values()):
            raise Rejected("a value is too long", "shorten it")
        return super().shape(instance)

    def service(
        self, name="web", namespace="shop", *, ports=(HTTP,), say=None, metadata=None, **spec
    ):
        """`say` holds our annotations, without their prefix."""
        ours = {
            key if "/" in key else f"svcmirror/{key}": value for key, value in (say or {}).items()
        }
        status = {"loadBalancer": {"ingress": spec.pop("ingress", None)}}
        defaults = {"selector": {"app": name}, "clusterIP": "10.96.0.7", "ipFamilies": ["IPv4"]}
        metadata = {"uid": f"uid-{name}", "annotations": ours, **(metadata or {})}
        body = {"spec": defaults | {"ports": list(ports)} | spec, "status": status}
        self._put(SERVICES, namespace, name, metadata, body)

    def slice(
        self,
        *endpoints,
        name="a",
        service="web",
        namespace="shop",
        ports=None,
        family="IPv4",
        uid=None,
    ):
        entries = [endpoint(each) if isinstance(each, str) else each for each in endpoints]
        ports = {"http": 3000} if ports is None else ports
        body = {
            "addressType": family,
            "endpoints": entries or None,
            "ports": [port(*each) for each in ports.items()] or None,
        }
        labels = {"kubernetes.io/service-name": service}
        owners = uid and [{"kind": "Service", "name": service, "uid": uid}]
        self._put(
            ENDPOINT_SLICES, namespace, name, {"labels": labels, "ownerReferences": owners}, body
        )

    def pod(self, name, labels=None, **metadata):
        self._put(PODS, "shop", name, {"uid": f"uid-{name}", "labels": labels, **metadata}, {})

    def node(self, name, *, ready="True", zone="", **addresses):
        status = {
            "addresses": [{"type": kind, "address": each} for kind, each in addresses.items()],
            "conditions": [{"type": "Ready", "status": ready}],
        }
        labels = {"topology.kubernetes.io/zone": zone}
        self._put(NODES, "", name, {"labels": labels}, {"status": status})

    def observe(self, stored):
        self._ask(self.view.observe(stored))

    def list_nodes(self):
        self._ask(self.view.listed(self.node_informer))

    def delete(self, kind, name, namespace="shop", *, announced=True):
        self._ask(self.view.apply(Change(kind, (namespace, name), None, announced), self.now))

    def wait(self, seconds):
        self.now += seconds
        reviews = {ref: answer.requeue_at for ref, answer in self.answers.items()}
        self._ask([ref for ref, at in reviews.items() if at is not None and at <= self.now])

    def desired(self, name="web", namespace="shop"):
        ref = ObjectRef("Service", namespace, name)
        return self.answers.get(ref) or refreshed(self.view, ref, self.now)

    def instances(self, *ref):
        found = [record.content for record in self.desired(*ref).records.values()]
        return sorted(found, key=lambda instance: (instance.address, instance.port))

    def only(self, *ref):
        [instance] = self.instances(*ref)
        return instance

    def dialled(self, *ref):
        return [f"{instance.address}:{instance.port}" for instance in self.instances(*ref)]

    def reasons(self, *ref):
        return [problem.reason for problem in self.desired(*ref).problems]

    def _put(self, resource, namespace, name, metadata, body):
        item = resource.decode(
            {"metadata": {"namespace": namespace, "name": name, **metadata}, **body}
        )
        self._ask(self.view.apply(Change(resource.kind, (namespace, name), item, True), self.now))

    def _ask(self, refs):
        for ref in list(refs):
            self.answers[ref] = refreshed(self.view, ref, self.now)


def serving(*, say=None, policy=None, served=None, **service):
    """The Service `shop/web`, with one ready endpoint."""
    scene = Scene(**(policy or {}))
    scene.service(say=say, **service)
    scene.slice(endpoint("10.0.0.1", "web-1", node="n1"), ports=served)
    return scene
