"""The alert rules, evaluated by promtool."""

import re
import subprocess

import pytest
import yaml

from tests.harness.servers.tools import ROOT, tool

pytestmark = pytest.mark.server

RULES = ROOT / "deploy/alerts.yaml"
ALERTS = {rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}


def histogram(name, fast):
    return {
        f'{name}_bucket{{flow="eureka",le="1.0"}}': "0+9x40" if fast else "0x40",
        f'{name}_bucket{{flow="eureka",le="30.0"}}': "0+9x40",
        f'{name}_bucket{{flow="eureka",le="+Inf"}}': "0+9x40",
    }


HEALTHY = {
    "build_info{}": "1x40",
    "leader{}": "1x40",
    "fenced{}": "0x40",
    'source_contact_age_seconds{flow="eureka"}': "40x40",
    'target_up{flow="eureka"}': "1x40",
    'records_wanted{flow="eureka"}': "5x40",
    'records_registered{flow="eureka"}': "5x40",
    'held_removals{flow="eureka"}': "0x40",
    'actor_restarts_total{flow="eureka"}': "0x40",
    'faulty_objects{flow="eureka"}': "0x40",
    'emptied_services{flow="eureka"}': "0x33 1 1 0x4",  # As when a single Pod is recreated.
    **histogram("change_delay_seconds", fast=True),
    **histogram("heartbeat_lateness_seconds", fast=True),
    'leader{pod="standby"}': "0x35",
    'records_wanted{flow="eureka",pod="standby"}': "5x35",
    'records_registered{flow="eureka",pod="standby"}': "0x35",
}
FAULTS = {
    "SvcmirrorHasNoLeader": {"leader{}": "0x40"},
    "SvcmirrorIsAbsent": {"build_info{}": "1x10 stale"},
    "SvcmirrorIsFenced": {"fenced{}": "1x40"},
    "SvcmirrorSourceIsSilent": {'source_contact_age_seconds{flow="eureka"}': "0+60x40"},
    "SvcmirrorTargetIsDown": {'target_up{flow="eureka"}': "0x40"},
    "SvcmirrorRecordsAreMissing": {'records_registered{flow="eureka"}': "4x40"},
    "SvcmirrorServicesAreEmptied": {'emptied_services{flow="eureka"}': "0x30 1x9"},
    "SvcmirrorHoldsRemovals": {'held_removals{flow="eureka"}': "30x40"},
    "SvcmirrorChangesAreSlow": histogram("change_delay_seconds", fast=False),
    "SvcmirrorHeartbeatsAreLate": histogram("heartbeat_lateness_seconds", fast=False),
    "SvcmirrorActorsCrash": {'actor_restarts_total{flow="eureka"}': "0x30 1x9"},
    "SvcmirrorObjectsAreFaulty": {'faulty_objects{flow="eureka"}': "1x40"},
}


def scenario(changes, firing):
    series = [{"series": f"svcmirror_{k}", "values": v} for k, v in (HEALTHY | changes).items()]
    check = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "35m",
        "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing],
    }
    return {"interval": "1m", "input_series": series, "promql_expr_test": [check]}


def test_each_fault_fires_its_own_alert_and_health_fires_none(tmp_path):
    assert FAULTS.keys() == ALERTS
    tests = [scenario({}, []), *(scenario(changes, [name]) for name, changes in FAULTS.items())]
    cases = tmp_path / "cases.yaml"
    cases.write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": tests}))
    for command in (["check", "rules", RULES], ["test", "rules", cases]):
        result = subprocess.run([tool("promtool"), *command], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


def test_the_rules_use_only_metrics_that_are_served(mirror, eureka_fake):
    daemon = mirror("--to-eureka", eureka_fake.url)
    daemon.wait_ready()
    served = set(re.findall(r"^\w+", daemon.get("/metrics").text, re.MULTILINE))
    assert set(re.findall(r"svcmirror_\w+", RULES.read_text())) <= served
