"""ServiceAccounts with just the rights that a test gives them."""

import itertools
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.harness.support.kube_api import Json
from tests.harness.support.waiting import eventually

_RBAC = "rbac.authorization.k8s.io"


def rule(verbs: str, resources: str, group: str = "") -> Json:
    """`rule("list watch", "endpointslices", "discovery.k8s.io")`"""
    return {"verbs": verbs.split(), "resources": resources.split(), "apiGroups": [group]}


@dataclass(frozen=True)
class Account:
    user: str
    token: str
    kubeconfig: Path


class Accounts:
    def __init__(self, cluster) -> None:
        self._cluster = cluster

    def create(self, name: str) -> Account:
        cluster, namespace = self._cluster, self._cluster.namespace
        cluster.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
        path = cluster.api.kind("ServiceAccount").path(namespace, f"{name}/token")
        token = cluster.api.request("POST", path, {"spec": {}})["status"]["token"]
        kubeconfig = cluster.control_plane.kubeconfig(token=token, namespace=namespace)
        return Account(f"system:serviceaccount:{namespace}:{name}", token, kubeconfig)

    def grant(self, user: str, rules: Sequence[Json], cluster_wide: bool) -> None:
        kind, name = "ClusterRole" if cluster_wide else "Role", f"test-{secrets.token_hex(4)}"
        common = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": name}}
        self._cluster.apply(common | {"kind": kind, "rules": list(rules)})
        binding = {
            "kind": f"{kind}Binding",
            "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": name},
            "subjects": [{"apiGroup": _RBAC, "kind": "User", "name": user}],
        }
        self._cluster.apply(common | binding)
        # The authorizer learns of roles through a watch of its own, a moment later.
        namespace = "" if cluster_wide else self._cluster.namespace
        eventually(lambda: all(self._allows(user, one, namespace) for one in rules))

    def _allows(self, user: str, granted: Json, namespace: str) -> bool:
        name = granted.get("resourceNames", [""])[0]
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        for group, resource, verb in itertools.product(
            granted["apiGroups"], granted["resources"], granted["verbs"]
        ):
            access = {"group": group, "resource": resource, "verb": verb}
            access |= {"name": name, "namespace": namespace}
            review = {"spec": {"user": user, "resourceAttributes": access}}
            if not self._cluster.api.request("POST", path, review)["status"]["allowed"]:
                return False
        return True
