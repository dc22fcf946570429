import pytest

from actors.app.flows.gates import GateSettings
from adapters.kube.objects import PODS

EXPORT = "--to-eureka", "http://127.0.0.1:1/eureka"


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ((*EXPORT, "--readiness-gate-delay", "0s"), "delay needs --readiness-gates"),
        ((*EXPORT, "--readiness-gate-timeout", "1m"), "timeout needs --readiness-gates"),
        ((*EXPORT, "--readiness-gates", "--readiness-gate-delay", "10m"), "would time out"),
        (("--from-eureka", EXPORT[1], "--readiness-gates"), "--to-eureka"),
    ],
)
def test_a_setting_without_effect_is_refused(svcmirror, words, named):
    result = svcmirror.run(*words)
    assert result.returncode == 2
    assert named in result.stderr


def test_the_delay_is_each_registrys_cache_lag_unless_it_is_given():
    assert GateSettings(readiness_gates=True).progress("eureka", 30.0).delay == 30
    assert GateSettings(True, readiness_gate_delay=0.0).progress("eureka", 30.0).delay == 0


def test_without_the_option_only_the_pods_metadata_is_watched():
    assert GateSettings().pods(PODS).metadata_only
    assert GateSettings().progress("eureka", 30.0) is None
