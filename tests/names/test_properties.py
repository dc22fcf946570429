"""Whatever happens in whatever order, a name changes hands only once its reservation is over."""

import math
import random

import pytest

from adapters.kube.objects import SERVICES
from tests.names.site import NAMESPACES, Site


@pytest.mark.parametrize("seed", range(25))
def test_a_name_never_passes_to_another_namespace_early(seed):
    chance, site = random.Random(seed), Site().start().run(5)
    holder, wanted_at = None, -math.inf

    def wants(namespace):
        return (namespace, "web") in site.objects.get((SERVICES.kind, namespace), ())

    def restart(*, leading):
        site.renew_lease().start(leading=leading).run(3).lead(True)

    steps = [
        lambda namespace: site.deploy(namespace, pods=chance.randrange(3)),
        lambda namespace: site.deploy(namespace, name=chance.choice(["web", "WEB"])),
        lambda namespace: wants(namespace) and site.undeploy(namespace),
        lambda namespace: wants(namespace) and site.undeploy(namespace),
        lambda _: site.store.records.clear(),
        lambda _: site.run(chance.choice([30, 200, 400])),
        lambda _: restart(leading=chance.random() < 0.5),
    ]
    for _ in range(40):
        step = chance.choice(steps)
        step(chance.choice(NAMESPACES))
        if step is steps[-1] and not wants(holder) and not site.lease:
            holder = None  # The Lease does not carry a reservation that has no rival.
        registered = set(site.run(3).under())
        assert len(registered) <= 1
        if site.now - wanted_at >= 300 and not wants(holder):
            holder = None
        if registered:
            assert holder in (None, *registered)
            (holder,) = registered
        if wants(holder):
            wanted_at = site.now
