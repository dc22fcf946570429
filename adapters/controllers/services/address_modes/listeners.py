"""Which of a Gateway's listeners take a route, and for which hosts, by the Gateway API's rules."""

from adapters.core.errors import Rejected
from adapters.kube.gateway_api import Gateway, Listener, ParentRef, Route

_NAME_LABEL = "kubernetes.io/metadata.name"


def listeners_of(gateway: Gateway, ref: ParentRef, route: Route, namespace: str) -> list[Listener]:
    """Those that surely serve the route, once it is accepted. Raises Rejected if there is none."""
    title, parent = f"{route.kind} {route.name}", f"Gateway {ref.namespace}/{ref.name}"
    fitting = [
        each
        for each in gateway.listeners
        if ref.section in ("", each.name)
        and ref.port in (0, each.port)
        and each.protocol in ("HTTP", "HTTPS")
        and route.kind in (each.kinds or [route.kind])
        and hosts_on(each, route)
        and _allows(each, ref.namespace, namespace) is not False
    ]
    if not fitting:
        raise Rejected(
            f"no HTTP or HTTPS listener of {parent} takes {title}",
            "make the route's parentRefs and hostnames fit a listener that allows it",
            "RouteNotAccepted",
        )
    sure = [each for each in fitting if _allows(each, ref.namespace, namespace)]
    # Being accepted shows that some listener allows it. If all have one selector, they all do.
    if not sure and any(each.selector != fitting[0].selector for each in fitting):
        raise Rejected(
            f"several listeners of {parent} select namespaces by label, and the status of "
            f"{title} does not say which took it",
            "name the listener in the route's sectionName",
            "RouteAmbiguous",
        )
    listeners = sure or fitting
    if working := [each for each in listeners if not each.refusal]:
        return working
    raise Rejected(
        f"the listener {listeners[0].name} of {parent}, which {title} needs, does not work "
        f"({listeners[0].refusal})",
        "see the Gateway's status",
        "RouteNotAccepted",
    )


def hosts_on(listener: Listener, route: Route) -> list[str]:
    """Where the host names of both overlap: the narrower of each pair. "" is every host."""
    hosts = []
    for host in route.hostnames or [""]:
        if listener.hostname in (host, *wildcards_over(host)):
            hosts.append(host)
        elif host in wildcards_over(listener.hostname):
            hosts.append(listener.hostname)
    return hosts


def listener_for(gateway: Gateway, port: int, host: str) -> Listener:
    """The one that gets a host's requests on a port: that which names it most closely."""
    by_host = {each.hostname: each for each in gateway.listeners if each.port == port}
    return next(by_host[each] for each in (host, *wildcards_over(host)) if each in by_host)


def wildcards_over(host: str) -> list[str]:
    """The patterns that match a host, the closest first: `*.b.c`, `*.c` and "" for `a.b.c`."""
    labels = host.split(".")
    return [*(".".join(["*", *labels[start:]]) for start in range(1, len(labels))), ""]


def _allows(listener: Listener, gateway_namespace: str, namespace: str) -> bool | None:
    """None if it depends on the namespace's labels. We know only that of its name."""
    if listener.namespaces != "Selector":
        is_same = listener.namespaces == "Same" and namespace == gateway_namespace
        return is_same or listener.namespaces == "All"
    terms = [
        (term["key"], term["operator"], term.get("values") or ())
        for term in listener.selector.get("matchExpressions") or ()
    ]
    terms += [(k, "In", [v]) for k, v in (listener.selector.get("matchLabels") or {}).items()]
    answers = {
        (namespace in values) == (operator == "In")
        if key == _NAME_LABEL and operator in ("In", "NotIn")
        else None
        for key, operator, values in terms
    }
    return False if False in answers else None if None in answers else True
