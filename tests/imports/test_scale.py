"""Many services, and a service of many instances."""

from prometheus_client.parser import text_string_to_metric_families

from tests.harness.servers.base import direct_session
from tests.harness.support.waiting import TIMEOUT, eventually, eventually_equal


def entry_writes(plane):
    """As the API server counts them: one that changes nothing leaves no other trace."""
    headers = {"Authorization": f"Bearer {plane.admin_token}"}
    with direct_session() as session:
        reply = session.get(
            f"{plane.url}/metrics", headers=headers, verify=plane.ca_file, timeout=TIMEOUT
        )
    lines = [line for line in reply.text.splitlines() if line.startswith("apiserver_request_total")]
    return sum(
        sample.value
        for family in text_string_to_metric_families("\n".join(lines))
        for sample in family.samples
        if sample.labels["resource"] == "serviceentries"
        and sample.labels["verb"] not in ("GET", "LIST", "WATCH")
    )


def test_a_thousand_services_cause_no_write_while_nothing_changes(imports, servicecomb, cluster):
    for n in range(1000):
        servicecomb.add(f"app-{n}", f"rest://10.0.{n // 250}.{n % 250 + 1}:8080")

    def start():
        daemon = imports.start("--from-servicecomb", servicecomb.url, "--import-interval", "500ms")
        daemon.wait_for("listening")
        return daemon

    def wait_for_all(daemon):
        eventually_equal(lambda: daemon.metric("svcmirror_records_registered"), 1000, 5 * TIMEOUT)

    wait_for_all(daemon := start())
    daemon.stop()
    before, writes = imports.versions(), entry_writes(cluster.control_plane)
    assert len(before) == 1000 <= writes

    def comparisons():
        return daemon.metric("svcmirror_calls_total", verb="list", outcome="ok")

    wait_for_all(daemon := start())
    so_far, polls = comparisons(), len(servicecomb.requests)
    eventually(lambda: comparisons() >= so_far + 2 and len(servicecomb.requests) >= polls + 4)
    assert entry_writes(cluster.control_plane) == writes

    servicecomb.add("app-7", "rest://10.1.0.1:8080")
    eventually(lambda: len(imports.main("app-7")["spec"]["endpoints"]) == 2)
    assert {name for name, _ in imports.versions().items() - before.items()} == {"app-7"}


def test_more_instances_than_one_object_holds_are_all_stored(imports, either_form, servicecomb):
    count = 250 if imports.form == "service" else 4200
    addresses = {f"10.0.{n // 250}.{n % 250 + 1}" for n in range(count)}
    for address in addresses:
        servicecomb.add("big", f"rest://{address}:8080")
    imports.start("--from-servicecomb", servicecomb.url, "--import-interval", "5s")
    eventually_equal(lambda: imports.addresses("big"), addresses)
