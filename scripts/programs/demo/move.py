"""The story of docs/migration.md. Shares are counted in Eureka's listing: no Pod is dialled."""

from collections.abc import Sequence

from scripts.programs.demo.narration import command, heading, listed, say, table
from scripts.programs.demo.stage import Stage
from tests.harness.support.cluster import Cluster, Pod
from tests.harness.support.waiting import eventually

_NAME, _PORT = "ledger", 8080
_A_YEAR = 365 * 24 * 3600


class Move:
    """Carries ledger from nine VMs to four Pods. `options` are those of the running daemon."""

    def __init__(self, stage: Stage, shop: Cluster, imported: Cluster, options: Sequence[object]):
        self._stage, self._shop, self._imported, self._options = stage, shop, imported, options
        self._vms = {f"10.9.0.{host}" for host in range(1, 10)}
        self._pods: list[Pod] = []

    def run(self) -> None:
        self._start_on_vms()
        self._deploy()
        self._shift("Sending the cluster a tenth of the calls", "10%", pods=1)
        self._shift("Then a quarter", "25%", pods=3)
        self._shift("Rolling back", "0%", pods=0)
        self._shift("Lifting the cap", "100%", pods=4)
        self._roll_out()
        self._retire_vms()

    def _start_on_vms(self) -> None:
        heading(f"{_NAME} runs on nine VMs")
        lease = {"durationInSecs": _A_YEAR}  # Nothing renews it.
        for address in self._vms:
            self._stage.eureka.register(_NAME, f"vm-{address}", address, _PORT, leaseInfo=lease)
        say(f"They register with {self._stage.eureka_label}, and Pods get a name for them.")
        self._show_instances(pods=0)

    def _deploy(self) -> None:
        heading("Deploying it in the cluster, with svcmirror/traffic: 0%")
        say("No kubelet runs, so the demo writes each Pod's status itself.")
        annotations = {"svcmirror/traffic": "0%", "svcmirror/targets": "eureka"}
        self._shop.service(_NAME, {"http": _PORT}, annotations=annotations)
        self._pods = self._start_pods("v1", "10.1.1")
        for pod in self._pods:
            self._shop.pass_gate(pod)
        say(f"Ready: {listed(pod.ip for pod in self._pods)}")
        self._show_share(pods=0)

    def _shift(self, title: str, share: str, pods: int) -> None:
        heading(title)
        annotation = f"svcmirror/traffic={share}"
        command(["kubectl", "annotate", "--overwrite", "service", _NAME, annotation])
        self._shop.annotate("Service", _NAME, {"svcmirror/traffic": share})
        self._show_share(pods)

    def _roll_out(self) -> None:
        heading("A rollout that waits for the registry")
        successors = self._start_pods("v2", "10.1.2")
        say("The new Pods' containers are ready, but each lists the gate svcmirror/registered.")
        for old, new in zip(self._pods, successors, strict=True):
            self._shop.pass_gate(new)
            say(f"{new.name}: {self._shop.condition(new)['message']}, so {old.name} may go")
            self._shop.remove(old)
        self._pods = successors
        self._show_instances(pods=4)

    def _retire_vms(self) -> None:
        heading("The last VM leaves")
        while self._vms:
            self._stage.eureka.evict(_NAME, f"vm-{self._vms.pop()}")
        self._show_share(pods=4)
        say("Callers on both sides still use the name that they had.")

    def _start_pods(self, version: str, network: str) -> list[Pod]:
        return [
            self._shop.gated_pod(f"{_NAME}-{version}-{letter}", app=_NAME, ip=f"{network}.{host}")
            for host, letter in enumerate("abcd", 1)
        ]

    def _show_share(self, pods: int) -> None:
        self._show_instances(pods)
        explain = ["explain", f"shop/{_NAME}"]
        command(["svcmirror", *explain])
        lines = self._stage.svcmirror.run(*explain, *self._options).stdout.splitlines()
        shares = [line for line in lines if "traffic: asked" in line]
        assert shares, lines
        say("\n".join(shares))

    def _show_instances(self, pods: int) -> None:
        """Once the registry and the imported name both have every VM, and so many Pods."""

        def look() -> set[str]:
            found = set(self._stage.eureka.addresses(_NAME))
            chosen = found - self._vms
            assert self._vms <= found and len(chosen) == pods, found
            assert chosen <= {pod.ip for pod in self._pods}, found
            assert self._imported.ready_addresses(_NAME) == found
            return found

        found = eventually(look, what=f"{_NAME} to have {pods} Pods")
        service = eventually(lambda: self._imported.get("Service", _NAME))
        imported = f"{_NAME}.{self._imported.namespace} ({service['spec']['clusterIP']})"
        instances = f"{len(found & self._vms)} VMs", listed(found - self._vms) or "no Pod"
        table([(self._stage.eureka_label, *instances), (imported, *instances)])
