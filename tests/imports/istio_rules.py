"""What Istio's webhook and CRD demand of a ServiceEntry, and where Istio then sends a call."""

import ipaddress
import json
import re

PROTOCOLS = {"HTTP", "HTTPS", "HTTP2", "GRPC", "GRPC-WEB", "TCP", "TLS", "UDP"}
PROTOCOLS |= {"MONGO", "REDIS", "MYSQL"}

_LABEL = r"[a-zA-Z0-9]([-a-zA-Z0-9]{0,61}[a-zA-Z0-9])?"
_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"


def is_ip(text):
    try:
        return bool(ipaddress.ip_address(text))
    except ValueError:
        return False


def is_domain(text):
    shaped = re.fullmatch(rf"({_LABEL}\.)*{_LABEL}", text)
    return shaped and len(text) <= 253 and not text.rpartition(".")[2].isdigit()


def check_entry(entry):
    name, spec = entry["metadata"]["name"], entry["spec"]
    assert is_domain(name) and name == name.lower()
    assert len(json.dumps(entry)) < 1024 * 1024
    [host] = spec["hosts"]
    assert is_domain(host)
    assert all(map(is_ip, spec.get("addresses", [])))

    ports = spec.get("ports", [])
    assert len({p["name"] for p in ports}) == len({p["number"] for p in ports}) == len(ports) <= 128
    for port in ports:
        assert re.fullmatch(_LABEL, port["name"]) and len(port["name"]) < 63
        assert 0 < port["number"] <= 65535
        assert port["protocol"].upper() in PROTOCOLS

    assert len(spec.get("endpoints", [])) <= 4096
    for endpoint in spec.get("endpoints", []):
        address = endpoint["address"]
        assert is_ip(address) or (spec["resolution"] == "DNS" and is_domain(address))
        assert endpoint["ports"].keys() <= {port["name"] for port in ports}
        assert all(0 < number <= 65535 for number in endpoint["ports"].values())
        assert len(endpoint["labels"]) <= 256
        for key, value in endpoint["labels"].items():
            assert re.fullmatch(rf"(({_LABEL}\.)*{_LABEL}/)?{_WORD}", key)
            assert re.fullmatch(f"({_WORD})?", value)


def calls(objects):
    """(port called, its protocol, address dialled, port dialled), for entries or for slices.

    Istio dials an endpoint that does not list a port all the same, on that port's own number.
    """
    objects = list(objects)
    return {
        (
            port["number"],
            port["protocol"].lower(),
            endpoint["address"],
            endpoint.get("ports", {}).get(port["name"], port.get("targetPort", port["number"])),
        )
        for entry in objects
        if entry["kind"] == "ServiceEntry"
        for port in entry["spec"].get("ports", ())
        for endpoint in entry["spec"].get("endpoints", ())
    } | {
        (port["port"], port["appProtocol"], endpoint["addresses"][0], target["port"])
        for service in objects
        if service["kind"] == "Service"
        for port in service["spec"]["ports"]
        for part in objects
        if part["metadata"]["labels"].get("kubernetes.io/service-name")
        == service["metadata"]["name"]
        for target in part["ports"]
        if target["name"] == port["name"]
        for endpoint in part["endpoints"]
    }
