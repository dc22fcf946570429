"""The import's bench, beside a cluster whose Services are exported to the same registry."""

from functools import partial

from actors.app.flows.exported import Export, ExportsInformer
from adapters.controllers.imports.discovery.informer import RegistryInformer
from adapters.controllers.services.policy import Policy
from adapters.core.informer import Informer
from adapters.core.scope import Scope
from adapters.kube.objects import PODS
from tests.imports.bench import HOLD, MARK, Bench
from tests.imports.istio_rules import calls, check_entry
from tests.services.scene import PlainFormat, Scene, endpoint


class Cluster(Scene):
    """Scene's builders, whose objects go to informers."""

    def __init__(self):
        self.changed = lambda: None
        self.objects = {}
        self.reconnect()

    def reconnect(self):
        self.watches = {}

    def informers(self, resource, namespaces=()):
        return [self.watches.setdefault(resource.kind, Informer(resource.kind))]

    def lists(self):
        for kind, informer in self.watches.items():
            informer.replace(self.objects.get(kind, {}))
        self.changed()

    def pods(self, *addresses, service="ledger", unready=(), **options):
        ready = {address: address not in unready for address in addresses}
        entries = [endpoint(a, f"pod-{a.rpartition('.')[2]}", ready=ready[a]) for a in addresses]
        self.slice(*entries, service=service, **{"name": service} | options)

    def delete(self, kind, name, namespace="shop"):
        del self.objects[kind][namespace, name]
        self.watches[kind].put((namespace, name), None)
        self.changed()

    def _put(self, resource, namespace, name, metadata, body):
        raw = {"metadata": {"namespace": namespace, "name": name, **metadata}, **body}
        item = self.objects.setdefault(resource.kind, {})[namespace, name] = resource.decode(raw)
        self.watches[resource.kind].put((namespace, name), item)
        self.changed()


class Move(Bench):
    """Exports to Eureka, and imports from every registry."""

    def __init__(self, *shape, policy=None, **options):
        self.cluster, self._policy = Cluster(), policy or {}
        super().__init__(*shape, **options)
        self.cluster.lists()

    def restart(self):
        """Nothing is read until `lists` and `cluster.lists`."""
        self.cluster.reconnect()
        policy = Policy("eureka", Scope(shard=self.shard), **self._policy)
        self.export = Export(policy, PlainFormat(), lambda name: ("", name.lower()))
        listing = RegistryInformer.__new__(RegistryInformer)  # With no reader: the bench fills it.
        Informer.__init__(listing, "eureka")
        source = partial(self.export.source, self.cluster, PODS)
        self._exported = ExportsInformer(self.export, listing, source, MARK.owner, HOLD)
        self.exports = {"eureka": self._exported}
        self._subscription = self._exported.subscribe(lambda: None)
        super().restart()
        self.informers["eureka"] = listing
        self._subscriptions["eureka"] = listing.subscribe(lambda: None)
        self.cluster.changed = self.settle

    def settle(self):
        self._exported.reconcile(self.now)
        changes, _ = self._exported.drain(self._subscription)
        self._ask({ref for change in changes for ref in self.view.apply(change, self.now)})
        return self

    def lists(self, *listing, **evidence):
        return super().lists(*listing, **evidence).settle()

    def wait(self, seconds):
        return super().wait(seconds).settle()

    def calls(self, name="ledger"):
        for entry in self.objects(name, "ServiceEntry"):
            check_entry(entry)
        return calls(self.objects(name))
