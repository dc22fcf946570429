"""A gated view and its controller, in a time that the test sets."""

import time
from datetime import UTC, datetime

from adapters.controllers.gates.controller import GateController
from adapters.controllers.gates.pods import GATE, with_gates
from adapters.controllers.gates.progress import Progress
from adapters.controllers.gates.view import GatedView
from adapters.controllers.names.owners import NameOwners, OwnerRule
from adapters.controllers.names.policy import NamePolicy
from adapters.controllers.services.policy import Policy
from adapters.core.errors import Unavailable
from adapters.core.informer import Informer
from adapters.core.neighbours import NeighbourInformer
from adapters.core.scope import Scope
from adapters.core.write_fence import WriteFence
from adapters.kube.objects import NODES, PODS, SERVICES
from tests.services.scene import LazyInformer, Scene, endpoint
from tests.traffic.scene import ALWAYS

DELAY, TIMEOUT = 30.0, 600.0


class Rollout(Scene):
    """It is the controller's writer too: `written` has the condition asked for on each Pod."""

    def __init__(self, *owners, **scope):
        super().__init__()
        self.progress, self.fence, self.written = Progress("eureka", DELAY), WriteFence(), {}
        names = NamePolicy(NameOwners(tuple(map(OwnerRule.parse, owners))))
        policy = Policy("eureka", scope=Scope(**scope), names=names)
        self.others = ()  # The name's other instances, or None in an outage.
        self._neighbours = NeighbourInformer(self._look_up, ALWAYS)
        self._lookups = self._neighbours.subscribe(lambda: None)
        lazy = [self.node_informer]
        self.view = GatedView(self.progress, policy, self, lazy, (), self._neighbours)
        self._informers = {kind: Informer(kind) for kind in (SERVICES.kind, PODS.kind)}
        for informer in self._informers.values():
            informer.replace({})
        self.services = self._informers[SERVICES.kind]
        self._pods = self._informers[PODS.kind].subscribe(lambda: None)
        self.nodes = LazyInformer(NODES.kind)
        self._controller = GateController(
            [*self._informers.values(), self.nodes],
            [self.progress],
            self,
            self.fence,
            policy.scope,
            TIMEOUT,
        )

    def want(self, pod, condition):
        self.written[pod.name] = condition

    def gated_pod(self, name="web-1", *, true=("ContainersReady",), gates=(GATE,), age=0, **more):
        """`true` names its conditions, which are `age` seconds old."""
        since = datetime.fromtimestamp(time.time() - age, UTC).isoformat()
        conditions = [
            {"type": each, "status": "True", "lastTransitionTime": since} for each in true
        ]
        raw = {
            "metadata": {"uid": f"uid-{name}", "labels": {"app": "web"}, **more},
            "spec": {
                "nodeName": "n1",
                "readinessGates": [{"conditionType": gate} for gate in gates],
            },
            "status": {"conditions": conditions},
        }
        self._informers[PODS.kind].put(("shop", name), with_gates(PODS).decode(raw))
        self.wait(0)

    def set_node(self, ready):
        """Of every gated Pod. None deletes it."""
        conditions = [{"type": "Ready", "status": ready}]
        raw = {"metadata": {"name": "n1"}, "status": {"conditions": conditions}}
        self.nodes.put(("", "n1"), ready and NODES.decode(raw))
        self.wait(0)

    def list_pods(self, *numbers, ready=False, **options):
        entries = (endpoint(f"10.0.0.{n}", f"web-{n}", ready=ready) for n in numbers)
        self.slice(*entries, **options)

    def register(self, name="web"):
        for record in self.desired(name).records.values():
            self.progress.held(record.source, record.id, self.now)

    def beside(self, others):
        self.others = others
        self._neighbours.catch_up()
        for change in self._neighbours.drain(self._lookups)[0]:
            self._ask(self.view.apply(change, self.now))

    def reason(self, name="web-1", *, after=0):
        self.wait(after)
        return (condition := self.written.get(name)) and condition.reason

    def wait(self, seconds):
        super().wait(seconds)
        self._controller.reconcile(self.now, time.time())
        for change in self._pods.informer.drain(self._pods)[0]:
            self._ask(self.view.apply(change, self.now))
        self._controller.reconcile(self.now, time.time())

    def _look_up(self, _name, _known):
        if self.others is None:
            raise Unavailable("the registry is down")
        return self.others

    def _put(self, resource, namespace, name, metadata, body):
        super()._put(resource, namespace, name, metadata, body)
        if resource is SERVICES:
            raw = {"metadata": {"namespace": namespace, "name": name, **metadata}, **body}
            self._informers[SERVICES.kind].put((namespace, name), SERVICES.decode(raw))


def at_gate(*owners, **service):
    """The Service `shop/web`, with one Pod whose containers are ready."""
    rollout = Rollout(*owners)
    rollout.service(**service)
    rollout.list_pods(1)
    rollout.gated_pod()
    return rollout
