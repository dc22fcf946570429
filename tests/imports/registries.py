"""The three registries behind one set of verbs. Each cleans up what the test added."""

import contextlib


class _Registry:
    """Instances serve HTTP on 8080, and are known by their service and address."""

    def __init__(self, server):
        self.server = server
        self._added = {}

    def option(self, origin=None):
        return [f"--from-{self.name}", origin or self.server.url]

    def add(self, service, address, **metadata):
        self._added[service, address] = self._add(service, address, metadata)

    def remove(self, service, address):
        self._remove(service, self._added.pop((service, address)))

    def make_unhealthy(self, service, address):
        self._make_unhealthy(service, self._added[service, address])

    def close(self):
        for service, address in list(self._added):
            with contextlib.suppress(OSError):
                self.remove(service, address)


class InEureka(_Registry):
    name = "eureka"

    def option(self, origin=None):
        return super().option(origin and f"{origin}/eureka")

    def _add(self, service, address, metadata):
        self.server.register(service, f"{service}:{address}", address, metadata=metadata)
        return f"{service}:{address}"

    def _remove(self, service, id):
        self.server.evict(service, id)

    def _make_unhealthy(self, service, id):
        self.server.set_status(service, id, "OUT_OF_SERVICE")


class InConsul(_Registry):
    name = "consul"

    def _add(self, service, address, metadata):
        id = f"{service}-{address}"
        fields = {"ID": id, "Name": service, "Address": address, "Port": 8080}
        check = {"TTL": "24h", "Status": "passing"}
        meta = {"protocol": "http", **metadata}
        self.server.put("agent/service/register", fields | {"Meta": meta, "Check": check})
        return id

    def _remove(self, service, id):
        self.server.put(f"agent/service/deregister/{id}")

    def _make_unhealthy(self, service, id):
        self.server.put(f"agent/check/fail/service:{id}")


class InServiceComb(_Registry):
    name = "servicecomb"

    def _add(self, service, address, metadata):
        return self.server.add(service, f"rest://{address}:8080", properties=metadata)

    def _remove(self, service, path):
        self.server.remove(path)

    def _make_unhealthy(self, service, path):
        self.server.set_status(path, "DOWN")

    def close(self):
        """It is the test's own."""
