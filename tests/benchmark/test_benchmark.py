"""The benchmark still runs, and its arithmetic is right. No timing is asserted."""

from scripts.programs.benchmark import filling
from scripts.programs.benchmark.bench import Bench, Plan
from scripts.programs.benchmark.figures import Figure, percentile
from tests.harness.servers.kubernetes import ControlPlane


def test_a_small_run_fills_the_fake(real_server, tmp_path):
    with ControlPlane(controllers=()) as plane:
        bench = Bench(plane, tmp_path, Plan(instances=200, repeats=1))
        filled = {figure.what: figure for figure in filling.fake(bench)}
    assert filled.keys() == {"svcmirror, 200 instances", "bare loop", "times the bare loop"}
    assert all(len(figure.samples) == 1 for figure in filled.values())


def test_a_figure_is_judged_by_its_median_and_shows_its_spread():
    assert str(Figure("p99", [90, 120, 130], "ms", at_most=100)).split() == (
        ["p99", "120", "ms", "(90", "to", "130)", "MISSES", "<=", "100"]
    )
    assert str(Figure("faster", [1, 2, 3], at_least=2)).endswith("meets >= 2")


def test_a_percentile_is_one_of_the_samples():
    assert [percentile(range(200, 0, -1), percent) for percent in (50, 99, 100)] == [100, 198, 200]
