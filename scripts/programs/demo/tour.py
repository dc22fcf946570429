"""The demo's story. Everything that it shows is read back from a server."""

import itertools
import time
from collections.abc import Sequence

from scripts.programs.demo.move import Move
from scripts.programs.demo.narration import command, heading, listed, say, table
from scripts.programs.demo.profile import write_profile
from scripts.programs.demo.stage import Stage
from tests.harness.support.cluster import Cluster, Pod
from tests.harness.support.process import tail
from tests.harness.support.waiting import eventually


class Tour:
    """Runs the daemon through a move from VMs, and then through a day's ordinary changes."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._shop = Cluster(stage.control_plane, "shop")
        self._imported = self._shop.another("imported")
        self._addresses = (f"10.1.0.{host}" for host in itertools.count(1))
        self._registries = {stage.eureka_label: lambda name: set(stage.eureka.addresses(name))}
        if consul := stage.consul:
            self._registries["Consul (DNS)"] = lambda name: {ip for ip, _ in consul.srv(name)}

    def run(self) -> None:
        self._start_mirror()
        try:
            Move(self._stage, self._shop, self._imported, self._options).run()
            self._create_services()
            self._show_registries()
            self._roll_cart()
            self._fail_a_readiness_probe()
        except AssertionError as error:
            log = tail(self._daemon.log, 20)
            raise RuntimeError(f"{error}\nsvcmirror's log ends:\n{log}") from error

    def stay_up(self) -> None:
        stage = self._stage
        heading("Staying up")
        is_real = "fake" not in stage.eureka_label
        rows = [
            ("Kubeconfig", self._shop.kubeconfig),
            ("Eureka dashboard", f"{stage.eureka.origin}/")
            if is_real
            else (stage.eureka_label, f"{stage.eureka.url}/apps"),
            *([("Consul", f"{stage.consul.url}/v1/catalog/services")] if stage.consul else []),
            ("Status page", f"{self._daemon.page_url}/"),
            ("Metrics", f"{self._daemon.url}/metrics"),
            ("Log", self._daemon.log),
        ]
        table([(f"{name}:", str(value)) for name, value in rows])
        say("\nTo follow docs/tutorial.md, run this in another terminal:")
        variables = {"KUBECONFIG": self._shop.kubeconfig, "EUREKA": stage.eureka.url}
        profile = self._daemon.log.with_name("tutorial.sh")
        write_profile(profile, self._options, variables | {"LOG": self._daemon.log})
        command(["source", profile])
        say("\nPress Ctrl-C to stop.")
        while self._daemon.running:
            time.sleep(0.5)

    def finish(self) -> int:
        return self._daemon.stop()

    def _create_services(self) -> None:
        heading("Services that were born in the cluster need no annotation")
        self._shop.service("cart", {"http": (80, 8080)})
        self._shop.service("catalog", {"http": (80, 3000), "metrics": 9090})
        self._shop.service("search", {"http": 9200})
        self._pods = {
            "cart": [self._pod("cart", f"cart-v1-{letter}") for letter in "ab"],
            "catalog": [self._pod("catalog", f"catalog-{letter}") for letter in "ab"],
            "search": [self._pod("search", "search-a")],
        }
        table([(name, _described(pods)) for name, pods in self._pods.items()])

    def _start_mirror(self) -> None:
        heading("Running the mirror")
        stage = self._stage
        options = [
            ["--kubeconfig", self._shop.kubeconfig, "--namespace", "shop"],
            ["--to-eureka", stage.eureka.url, "--eureka-cache-lag", "1s"],
            *([["--to-consul", stage.consul.url]] if stage.consul else []),
            ["--from-eureka", stage.eureka.url, "--import-interval", "1s"],
            ["--import-as", "service", "--import-namespace", "imported"],
            ["--readiness-gates"],
        ]
        command(["svcmirror", *options[0]], *options[1:])
        self._options = list(itertools.chain(*options))
        self._daemon = stage.svcmirror.start(*self._options, "--admin-listen", "127.0.0.1:0")

    def _show_registries(self) -> None:
        rows = [["", self._stage.kubernetes_label, *self._registries]]
        rows += [[name, *self._settled(name)] for name in self._pods]
        table(rows)

    def _roll_cart(self) -> None:
        heading("Rolling cart from v1 to v2")
        pods = self._pods["cart"]
        for step, old in enumerate(list(pods)):
            pods.append(new := self._pod("cart", old.name.replace("v1", "v2")))
            self._report("cart", f"{_described([new])} is ready")
            if step == 0:
                self._show_tree(new)
            self._shop.terminate(old)
            pods.remove(old)
            self._report("cart", f"{_described([old])} is terminating")
            self._shop.remove(old)

    def _show_tree(self, newest: Pod) -> None:
        def tree() -> str:
            drawn = self._stage.svcmirror.run("tree", self._daemon.log)
            assert newest.ip in drawn.stdout, drawn.stderr or drawn.stdout
            return drawn.stdout

        say("\nThe actors in the middle of the rollout, rebuilt from the log:")
        command(["svcmirror", "tree", self._daemon.log])
        say(eventually(tree))
        say("\n")

    def _fail_a_readiness_probe(self) -> None:
        heading("Failing a readiness probe in catalog")
        pod = self._pods["catalog"].pop()
        self._shop.set_ready(pod, False)
        self._report("catalog", f"{_described([pod])} is not ready")
        self._shop.set_ready(pod)
        self._pods["catalog"].append(pod)
        self._report("catalog", f"{_described([pod])} is ready again")

    def _pod(self, app: str, name: str) -> Pod:
        return self._shop.pod(name, app=app, ip=next(self._addresses))

    def _report(self, service: str, event: str) -> None:
        say(event)
        _, *found = self._settled(service)
        table([("  ", *row) for row in zip(self._registries, found, strict=True)])

    def _settled(self, service: str) -> list[str]:
        """What the cluster and each registry hold, once they have caught up."""
        wanted = {pod.ip for pod in self._pods[service]}

        def look() -> list[str]:
            if not self._daemon.running:
                raise RuntimeError(f"svcmirror exited:\n{tail(self._daemon.log, 20)}")
            found = [
                read(service) for read in (self._shop.ready_addresses, *self._registries.values())
            ]
            assert all(addresses == wanted for addresses in found), f"{found} are not all {wanted}"
            return [listed(addresses) for addresses in found]

        return eventually(look, what=f"the registries to follow {service}")


def _described(pods: Sequence[Pod]) -> str:
    return ", ".join(f"{pod.name} ({pod.ip})" for pod in pods)
