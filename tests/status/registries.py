"""What an operator or a VM does in each registry, in one set of words."""

from tests.harness.support.waiting import eventually

ELSEWHERE = {
    "svcmirror-owner": "east",
    "svcmirror-installation": "blue",
    "svcmirror-flow": "any",
    "svcmirror-source": "Service/shop/cart",
}


class InEureka:
    name, drained = "eureka", "OUT_OF_SERVICE"

    def __init__(self, server):
        self.server = server
        self.options = ["--to-eureka", server.url, "--eureka-cache-lag", "100ms"]

    def add(self, name, ip, metadata=None):
        self.server.register(name, f"{name}-{ip}", ip, metadata=metadata or {})

    def serving(self, name):
        return {each["ipAddr"] for each in self.server.instances(name) if each["status"] == "UP"}

    def drain(self, name, ip):
        self.server.set_status(name, self._id(name, ip), self.drained)

    def restore(self, name, ip):
        self.server.clear_status(name, self._id(name, ip))

    def _id(self, name, ip):
        def listed():  # A new instance waits for the listing's cache.
            return [i["instanceId"] for i in self.server.instances(name) if i["ipAddr"] == ip]

        return eventually(listed)[0]


class InConsul:
    name, drained = "consul", "critical"

    def __init__(self, server):
        self.server = server
        self.options = ["--to-consul", server.url]

    def add(self, name, ip, metadata=None):
        service = {"ID": name, "Service": name, "Port": 8080, "Meta": metadata or {}}
        self.server.put("catalog/register", {"Node": f"vm-{ip}", "Address": ip, "Service": service})

    def serving(self, name):
        return {address for address, _ in self.server.addresses(name)}

    def drain(self, name, ip, status="critical"):
        """The check has no definition, so nothing is dialled."""
        node, service = next(
            (each["Node"], each["Service"])
            for each in self.server.instances(name)
            if ip == (each["Service"]["Address"] or each["Node"]["Address"])
        )
        check = {"CheckID": "drain", "Name": "drain", "Status": status, "ServiceID": service["ID"]}
        body = {"Node": node["Node"], "SkipNodeUpdate": True, "Check": check}
        self.server.put("catalog/register", body)

    def restore(self, name, ip):
        self.drain(name, ip, "passing")


class InServiceComb:
    name, drained = "servicecomb", "OUTOFSERVICE"

    def __init__(self, server):
        self.server = server
        self.options = ["--to-servicecomb", server.url, "--servicecomb-project", server.project]

    def add(self, name, ip, metadata=None):
        self.server.add(name, f"rest://{ip}:8080", properties=metadata)

    def serving(self, name):
        return {url.split("//")[1].split(":")[0] for url in self.server.endpoints(name)}

    def drain(self, name, ip, status=drained):
        found = next(i for i in self.server.instances(name) if f"/{ip}:" in i["endpoints"][0])
        self.server.set_status(self.server.path_of(found), status)

    def restore(self, name, ip):
        self.drain(name, ip, "UP")
