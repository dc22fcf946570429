"""The real tree and the real view of Services over a toy registry, in virtual time."""

from functools import partial

from adapters.controllers.names.owners import NameOwners, OwnerRule
from adapters.controllers.names.policy import NamePolicy
from adapters.controllers.services.policy import Policy
from adapters.controllers.services.view import ExportView
from adapters.core.interfaces import Source
from adapters.core.name_memory import HolderMemory
from adapters.core.scope import Scope, Shard
from adapters.kube.objects import ENDPOINT_SLICES, NODES, SERVICES
from tests.actors.test_real_view import Cluster
from tests.actors.toys import AppInformer
from tests.services.scene import PlainFormat

NAMESPACES = ("prod", "dev", "canary")


class Site(Cluster):
    """`lease` holds the annotations that outlive a process."""

    def __init__(self, *owners, shard=None):
        super().__init__(*NAMESPACES)
        self.owners = owners
        self.scope = Scope(NAMESPACES, shard=shard or Shard())
        self.covers = self.scope.covers
        self.lease = {}

    def new_source(self):
        self.informers = {key: AppInformer(self.clock, *key) for key in self.objects}
        self.memory = HolderMemory("toy")
        self.memory.recall(self.lease)
        owners = NameOwners(map(OwnerRule.parse, self.owners))
        names = NamePolicy(owners, 300, self.memory, shard=self.scope.shard)
        nodes = [AppInformer(self.clock, NODES.kind)]
        services = [
            informer for informer in self.informers.values() if informer.kind == SERVICES.kind
        ]
        policy = Policy("toy", self.scope, names=names)
        view = partial(ExportView, policy, PlainFormat(), nodes, services)
        lazy = [*nodes, self.memory]
        return Source((SERVICES.kind,), view, list(self.informers.values()), lazy_informers=lazy)

    def renew_lease(self):
        key, text = self.memory.annotation()
        self.lease = {key: text} if text else {}
        return self

    def restart(self, lease):
        """With or without --leader-elect."""
        return (self.renew_lease() if lease else self).start().run(60)

    def deploy(self, namespace, service="web", pods=1, **say):
        annotations = {f"svcmirror/{key.replace('_', '-')}": text for key, text in say.items()}
        self.service(namespace, service, annotations=annotations)
        return self.scale(namespace, pods, service)

    def scale(self, namespace, pods, service="web"):
        network = NAMESPACES.index(namespace)
        self.slice(namespace, service, [f"10.{network}.0.{n + 1}" for n in range(pods)])
        return self

    def undeploy(self, namespace, service="web"):
        for kind in (SERVICES.kind, ENDPOINT_SLICES.kind):
            del self.objects[kind, namespace][namespace, service]
            self.informers[kind, namespace].put((namespace, service), None)
        return self

    def under(self, name="web"):
        """The namespace of each record under that name."""
        records = self.store.records.values()
        return sorted(r.source.namespace for r in records if r.content.name.lower() == name)

    def told(self, namespace, service="web"):
        """The reasons about names that the Service's Events now repeat."""
        self.published.clear()
        self.run(self.timing.resync_interval + 1)
        return {
            problem.reason
            for subject, problem in self.published
            if (subject.namespace, subject.name) == (namespace, service)
            and problem.reason.startswith("Name")
        }
