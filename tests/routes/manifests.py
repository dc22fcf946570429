"""Routes as people write them, without the server's defaults, and their controllers' answers."""

V1 = "gateway.networking.k8s.io/v1"
HOST = "web.shop.test"
BALANCER = {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}
HTTP = {"name": "http", "port": 80, "protocol": "HTTP"}
HTTPS = {
    "name": "https",
    "port": 443,
    "protocol": "HTTPS",
    "tls": {"certificateRefs": [{"name": "certificate"}]},
}
FROM_ALL = {"allowedRoutes": {"namespaces": {"from": "All"}}}


def manifest(api_version, kind, name, **spec):
    spec = {key: value for key, value in spec.items() if value is not None}
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def backend(service="web", port=80):
    return {
        "service": {"name": service, "port": {"name" if isinstance(port, str) else "number": port}}
    }


def host_rule(host=HOST, path="/", path_type="Prefix", **to):
    paths = [{"path": path, "pathType": path_type, "backend": backend(**to)}]
    return {"http": {"paths": paths}} | ({"host": host} if host else {})


def ingress(*rules, name="front", **spec):
    return manifest("networking.k8s.io/v1", "Ingress", name, rules=list(rules) or None, **spec)


def gateway(*listeners, name="edge"):
    return manifest(
        V1, "Gateway", name, gatewayClassName="test", listeners=list(listeners or [HTTP])
    )


def rule(*matches, service="web", port=80, **reference):
    backends = {"backendRefs": [{"name": service, "port": port, **reference}]}
    return backends | ({"matches": list(matches)} if matches else {})


def route(*rules, hosts=(HOST,), name="front", kind="HTTPRoute", parent=None):
    parents = [{"name": "edge"} | (parent or {})]
    rules = list(rules or [rule()])
    return manifest(V1, kind, name, parentRefs=parents, hostnames=list(hosts) or None, rules=rules)


def condition(status="True", reason="Accepted", *, kind="Accepted", generation=1):
    return {
        "type": kind,
        "status": status,
        "reason": reason,
        "message": "",
        "observedGeneration": generation,
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }


def answer(route, *said, **fields):
    """The status that a controller gives a route. By default it accepts it."""
    entry = {"controllerName": "example.test/gateway", "conditions": [condition(*said, **fields)]}
    return {"parents": [entry | {"parentRef": each} for each in route["spec"]["parentRefs"]]}
