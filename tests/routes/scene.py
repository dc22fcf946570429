"""The Service `shop/web` with a ready endpoint, in a view that the daemon's own code has wired."""

from actors.reconcile.planner import Planner
from actors.reconcile.work_queue import Update
from adapters.controllers.services.policy import Policy
from adapters.controllers.services.source import services_source
from adapters.core.model import ObjectRef, Record
from adapters.core.neighbours import NeighbourInformer
from adapters.kube.gateway_api import GATEWAYS, GRPC_ROUTES, HTTP_ROUTES
from adapters.kube.ingresses import INGRESSES
from adapters.kube.objects import SERVICES
from tests.routes.manifests import BALANCER, answer
from tests.services.scene import LazyInformer, Scene

RESOURCES = {each.kind: each for each in (INGRESSES, GATEWAYS, HTTP_ROUTES, GRPC_ROUTES)}


class RouteScene(Scene):
    def __init__(self, say, *objects, listed=True, policy=None, **service):
        super().__init__()
        self.made = {}
        neighbours = NeighbourInformer(lambda *_: (), None)
        self.view = services_source(
            self, Policy("eureka", **policy or {}), self, neighbours
        ).new_view()
        self.view.listed(self.made[SERVICES.kind])
        self.service(say=say, **service)
        if service.get("type") != "ExternalName":
            self.slice(
                "10.0.0.1",
                ports={p["name"]: 3000 for p in service.get("ports", [{"name": "http"}])},
            )
        for each in objects:
            self.put(each)
        if listed:
            self.list_routes()

    def informers(self, resource, namespaces=()):
        return [self.made.setdefault(resource.kind, LazyInformer(resource.kind))]

    def started(self):
        return {kind for kind, informer in self.made.items() if informer.was_started}

    def list_routes(self):
        for kind in RESOURCES:
            self._ask(self.view.listed(self.made[kind]))

    def put(self, manifest, status=None, *, namespace="shop", generation=1, created="2026"):
        """By default with the status of one that its controller serves."""
        kind, name = manifest["kind"], manifest["metadata"]["name"]
        if status is None:
            status = answer(manifest) if kind.endswith("Route") else BALANCER
        metadata = {"uid": f"uid-{name}", "generation": generation, "creationTimestamp": created}
        metadata["annotations"] = manifest["metadata"].get("annotations")
        body = {"spec": manifest["spec"], "status": status}
        self._put(RESOURCES[kind], namespace, name, metadata, body)

    def urls(self):
        return [f"http{'s' * i.secure}://{i.address}:{i.port}" for i in self.instances()]

    def keeps(self, host):
        """Whether the planner keeps a stored record at this host that is not asked for."""
        ref, planner = ObjectRef("Service", "shop", "web"), Planner(removal_hold=60)
        planner.observe({"old": Record("old", ref, None, host)}, 0, lambda _: True, adopt=True)
        planner.reconcile(Update(ref, self.desired(), announced=False), self.now)
        planner.apply_guard(self.now)
        return "old" not in planner.objects[ref].leaving
