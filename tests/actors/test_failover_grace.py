from adapters.core.failover_grace import FailoverGrace


def test_a_period_runs_out_only_after_the_source_has_been_readable_for_all_of_it():
    grace = FailoverGrace(10)
    grace.begin("pods", 0)
    assert not grace.review("pods", 30, is_behind=True)
    assert not grace.review("pods", 39, is_behind=False)
    assert list(grace) == ["pods"]
    assert grace.review("pods", 40, is_behind=False)
    assert (list(grace), grace.review("pods", 41, is_behind=False)) == ([], False)
