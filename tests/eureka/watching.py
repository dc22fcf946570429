"""Waits on what Eureka holds."""

from tests.harness.support.waiting import eventually


def ips(*pods):
    return sorted(pod.ip for pod in pods)


def stored(eureka, name, pod, **metadata):
    """The Pod's listed record, once it has the Pod's labels and this metadata."""
    __tracebackhide__ = True

    def listed():
        for record in eureka.instances(name):
            have = record["metadata"]
            if record["ipAddr"] == pod.ip and "app" in have and metadata.items() <= have.items():
                return record
        return None

    return eventually(listed, what=f"{pod.name} with {metadata}")


def renewed(eureka, record):
    """The record, once a heartbeat that is yet to come has reached it."""
    __tracebackhide__ = True

    def read():
        found = eureka.instance(record["app"], record["instanceId"])
        assert found, "it is gone"
        return found

    def heartbeat():
        lease = (found := read())["leaseInfo"]
        latest = max(before, lease["registrationTimestamp"])
        return lease["lastRenewalTimestamp"] > latest and found

    before = read()["leaseInfo"]["lastRenewalTimestamp"]
    return eventually(heartbeat, what=f"a renewal of {record['instanceId']}")
