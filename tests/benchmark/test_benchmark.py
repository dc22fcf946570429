"""The benchmark still runs, and its arithmetic is right. No timing is asserted."""

import pytest

from scripts.programs.benchmark import bare, changing
from scripts.programs.benchmark.bench import Bench, Plan, fake_eureka, to_fake
from scripts.programs.benchmark.cluster import running_cluster
from scripts.programs.benchmark.figures import Figure, percentile

SIZE = 40


@pytest.fixture(scope="module")
def bench(real_server, tmp_path_factory):
    home = tmp_path_factory.mktemp("benchmark")
    with running_cluster(home, SIZE) as cluster:
        yield Bench(cluster, home, Plan(instances=SIZE, repeats=1))


def test_the_api_server_serves_the_pods_that_the_slices_name_at_a_real_size(bench):
    [slice_] = bench.one_service()
    pods = bench.cluster.plane.api.list("Pod", slice_.namespace, f"app={slice_.service}")
    assert {(pod["metadata"]["uid"], pod["status"]["podIP"]) for pod in pods} == {
        (each["targetRef"]["uid"], each["addresses"][0]) for each in slice_.endpoints
    }
    assert 7500 < bench.cluster.storage.pod_bytes < 9000


def test_the_baselines_send_what_svcmirror_sends(bench):
    slices = bench.slices(SIZE)
    with fake_eureka(tls=True) as server, bench.mirror(slices, *to_fake(server)) as run:
        run.until_stored(server, SIZE)
        with fake_eureka() as baseline:
            bare.send(baseline.port, bare.eureka_registrations(slices))
            assert _content(baseline) == _content(server)
        changed = changing.change_for(0.4, bench, server, slices)
    assert (len(changed.ours), len(changed.bare), changed.writes) == (4, 4, 4)


def _content(server):
    timed = dict.fromkeys(("leaseInfo", "lastDirtyTimestamp", "lastUpdatedTimestamp"))
    return {instance["instanceId"]: instance | timed for instance in server.instances()}


def test_a_figure_is_judged_by_its_median_and_shows_its_spread():
    assert str(Figure("p99", [90, 120, 130], "ms", at_most=100)).split() == (
        ["p99", "120", "ms", "(90", "to", "130)", "MISSES", "<=", "100"]
    )
    assert str(Figure("faster", [1, 2, 3], at_least=2)).endswith("meets >= 2")


def test_a_percentile_is_one_of_the_samples():
    assert [percentile(range(200, 0, -1), percent) for percent in (50, 99, 100)] == [100, 198, 200]
