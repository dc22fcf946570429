"""Checking the settings and building the flows each happen once."""

import logging
from unittest import mock

import pytest

from actors.cli import entry
from adapters.registries.eureka.descriptor import EurekaDescriptor


def spy(method):
    real = getattr(EurekaDescriptor, method)
    return mock.patch.object(EurekaDescriptor, method, autospec=True, side_effect=real)


@pytest.mark.parametrize("flows", [[], ["--to-eureka", "http://127.0.0.1:1"]])
def test_plan_makes_one_client_and_one_target(tmp_path, monkeypatch, flows):
    monkeypatch.setattr(logging, "disable", lambda: None)  # It would outlast this test.
    monkeypatch.setattr(entry.signal, "signal", lambda *_: None)
    (manifest := tmp_path / "cart.yaml").write_text(
        "{apiVersion: v1, kind: Service, metadata: {name: cart}, spec: {ports: [{port: 80}]}}"
    )

    with spy("client") as client, spy("target") as target:
        assert entry.run(["plan", "-f", str(manifest), *flows]) == 0

    assert (client.call_count, target.call_count) == (1, 1)
