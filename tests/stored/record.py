"""Runs a release in the scene, and writes down what it stores in each target.

The files in `3a20d05/` were made so, on real servers but for ServiceComb's fake, and never edited:

    mkdir /tmp/release && git archive 3a20d05 | tar x -C /tmp/release
    python -m tests.stored.record /tmp/release tests/stored/3a20d05
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.harness.fakes.servicecomb import FakeServiceComb
from tests.harness.servers.consul import Consul
from tests.harness.servers.eureka import Eureka
from tests.harness.support.daemon import Svcmirror
from tests.harness.support.waiting import eventually_equal
from tests.stored import scene
from tests.stored.stores import stores

_COUNTS = {"eureka": 12, "consul-catalog": 6, "consul-agent": 3, "servicecomb": 6, "kubernetes": 17}


def record(release: Path, folder: Path) -> None:
    with (
        scene.cluster() as cluster,
        Eureka() as eureka,
        Consul() as consul,
        FakeServiceComb() as servicecomb,
        scene.Scene(cluster, eureka, consul, servicecomb) as played,
        tempfile.TemporaryDirectory() as home,
    ):
        played.build()
        targets = stores(cluster, eureka, consul, servicecomb)
        origins = {"eureka": eureka.origin, "consul": consul.url, "servicecomb": servicecomb.url}
        svcmirror = Svcmirror(Path(home))
        played.start(svcmirror, origins, env={"PYTHONPATH": str(release.resolve())})
        eventually_equal(lambda: {name: len(s.read()) for name, s in targets.items()}, _COUNTS)
        shared = partial(cluster.get, "ServiceEntry", "upgraded-vm")
        eventually_equal(lambda: len(shared()["spec"]["endpoints"]), len(played.sources))
        svcmirror.close()  # Killed, so that the Lease stays held.
        folder.mkdir(exist_ok=True)
        for name, store in targets.items():
            lines = [f"{json.dumps(id_)}: {json.dumps(each)}" for id_, each in store.read().items()]
            (folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record(*map(Path, sys.argv[1:]))
