"""A view and a planner beside a registry whose other instances the test sets."""

from actors.reconcile.planner import Planner
from actors.reconcile.work_queue import Update
from adapters.controllers.services.policy import Policy
from adapters.controllers.services.view import ExportView
from adapters.core.errors import Unavailable
from adapters.core.neighbours import Neighbour, NeighbourInformer
from tests.services.scene import Scene, endpoint

ALWAYS = 1e-9  # As a `max_age`.


def vms(count, **fields):
    hosts = (f"10.9.0.{number}" for number in range(count))
    return [Neighbour(host, host, 8080, "UP", True)._replace(**fields) for host in hosts]


def pods(count, subnet=0):
    return [f"10.0.{subnet}.{number}" for number in range(count)]


class Move(Scene):
    """One run of svcmirror. `others` are the other instances of each name, or None in an outage."""

    def __init__(self, others=(), **policy):
        super().__init__()
        self.others = {"web": others}
        self.planner = Planner(removal_hold=600.0)
        self.informer = NeighbourInformer(self._look_up, ALWAYS)
        self._changes = self.informer.subscribe(lambda: None)
        lazy = [self.node_informer]
        self.view = ExportView(Policy("eureka", **policy), self, lazy, (), self.informer)

    def read(self):
        self.informer.catch_up()
        for change in self.informer.drain(self._changes)[0]:
            self._ask(self.view.apply(change, self.now))

    def beside(self, others):
        self.others["web"] = others
        self.read()

    def ready(self, addresses, unready=(), service="web"):
        down = (endpoint(each, ready=False) for each in unready)
        self.slice(*addresses, *down, name=service, service=service)

    def adopt(self, stored):
        orphaned = self.planner.observe(stored, self.now, lambda _: True, adopt=True)
        self._ask([*self.view.observe(stored), *orphaned])

    def stored(self):
        """What the registry holds once the planner's calls are done."""
        self.planner.apply_guard(self.now)
        objects = self.planner.objects.values()
        return {key: r for each in objects for key, r in (each.wanted | each.kept).items()}

    def registered(self, service="web"):
        return {each.address for each in self.stored().values() if each.source.name == service}

    def _ask(self, refs):
        super()._ask(refs := list(refs))
        for ref in refs:
            self.planner.reconcile(Update(ref, self.answers[ref], announced=False), self.now)

    def _look_up(self, name, _known):
        if (others := self.others.get(name, ())) is None:
            raise Unavailable("the registry is down")
        return others


def moving(traffic, ready=5, others=9, **say):
    """`shop/web` beside some VMs, which have been read."""
    move = Move(vms(others))
    move.service(say={"traffic": traffic, **say})
    move.ready(pods(ready))
    move.read()
    return move


def restarted(before, say, ready, unready=()):
    """The next run, which has listed its records but has not read the other instances."""
    move = Move(before.others["web"])
    move.service(say=say)
    move.ready(ready, unready)
    move.adopt(before.stored())
    return move
