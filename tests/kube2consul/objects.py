"""Objects as the API server gives them, and a view to show them to."""

from adapters.controllers.kube2consul.names import DeclaredNames
from adapters.controllers.kube2consul.pods import PodRules, decode_pod
from adapters.controllers.kube2consul.services import ServiceRules
from adapters.controllers.kube2consul.view import DeclarationsView
from adapters.controllers.names.policy import NamePolicy
from adapters.core.informer import Change, Informer
from adapters.core.model import ObjectRef, OwnerMark
from adapters.kube.objects import decode_node, decode_service
from tests.harness.views import refreshed

MARK = OwnerMark("east", "default", "consul-agent")


def container(port, **attributes):
    env = [{"name": f"SERVICE_{port}_{key}", "value": value} for key, value in attributes.items()]
    return {"name": "app", "ports": [{"containerPort": port}], "env": env}


def annotations(port, **attributes):
    return {f"SERVICE_{port}_{key}": value for key, value in attributes.items()}


def services_of(desired):
    return [record.content for record in desired.records.values()]


def reasons(desired):
    return [problem.reason for problem in desired.problems]


class World:
    """Each method shows the view one object of the namespace `shop`, and returns its answer."""

    def __init__(self, *, tcp_checks=False, allow_scripts=False, planes=None, nodes_listed=True):
        nodes = Informer("Node")
        rules = ServiceRules(MARK, tcp_checks), PodRules(MARK, allow_scripts)
        self.view = DeclarationsView(*rules, nodes, planes, DeclaredNames(NamePolicy()))
        self.list_nodes = lambda: self.view.listed(nodes)
        if nodes_listed:
            self.list_nodes()

    def desired(self, kind, name, namespace="shop"):
        return refreshed(self.view, ObjectRef(kind, namespace, name), 0)

    def put(self, kind, name, item):
        namespace = item.subject.namespace if hasattr(item, "subject") else "shop"
        self.view.apply(Change(kind, (namespace, name), item, True), 0)
        return self.desired(kind, name, namespace)

    def service(self, name, annotations, ports=({"port": 80},), metadata=None, **spec):
        own = {"namespace": "shop", "name": name, "annotations": annotations, **(metadata or {})}
        raw = {"metadata": own, "spec": {"clusterIP": "10.0.0.5", "ports": ports, **spec}}
        return self.put("Service", name, decode_service(raw))

    def pod(self, name, *containers, ip="10.1.0.7", ready=True, metadata=None, **status):
        raw = {
            "metadata": {"namespace": "shop", "name": name, **(metadata or {})},
            "spec": {"containers": containers},
            "status": {"podIP": ip, **_condition(ready), **status},
        }
        return self.put("Pod", name, decode_pod(raw))

    def node(self, name, address, ready=True):
        """Returns the objects that it affects."""
        addresses = [{"type": "InternalIP", "address": each} for each in (address, "192.0.2.99")]
        raw = {"metadata": {"name": name}, "status": {"addresses": addresses, **_condition(ready)}}
        return list(self.view.apply(Change("Node", ("", name), decode_node(raw), True), 0))


def _condition(ready):
    return {"conditions": [{"type": "Ready", "status": str(ready)}]}
