import pytest

from actors.app.flows.assembly import offline_flows
from actors.app.flows.catalog import flow_builders
from actors.app.settings import Settings
from actors.reconcile.timing import TimingSettings
from adapters.core.errors import BadSetting
from adapters.core.write_fence import WriteFence
from adapters.kube.offline.manifests import ManifestWatches
from adapters.registries.eureka.descriptor import EurekaDescriptor


def checked(heartbeat=30, **options):
    section = EurekaDescriptor(**{"to_eureka": "http://127.0.0.1/eureka", **options})
    settings = Settings([section, TimingSettings(heartbeat_interval=heartbeat)])
    return flow_builders(settings, WriteFence()), settings


@pytest.mark.parametrize(
    ("options", "lease"),
    [
        ({}, (30, 90)),
        ({"heartbeat": 0.2}, (1, 90)),
        ({"heartbeat": 60}, (60, 180)),
        ({"heartbeat": 5, "eureka_lease": 10.5}, (5, 11)),
    ],
)
def test_the_lease_outlasts_missed_heartbeats(instance, options, lease):
    [flow] = offline_flows(*checked(**options), WriteFence(), ManifestWatches([], "default"))
    assert flow.target.shape(instance).content.lease == lease


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"to_eureka": "eureka:8761"}, "--to-eureka .* start it with http"),
        ({"eureka_lease": 45}, "--eureka-lease at least two heartbeats"),
        ({"eureka_lease": 1e10}, "--eureka-lease .* at most 24h"),
        ({"eureka_ca_file": "missing.pem"}, "--eureka-ca-file .* No such file"),
        ({"eureka_key_file": "key.pem"}, "--eureka-key-file needs --eureka-cert-file"),
        ({"eureka_credentials_file": "missing"}, "--eureka-credentials-file .* No such file"),
    ],
)
def test_a_bad_setting_names_its_option(options, complaint):
    with pytest.raises(BadSetting, match=complaint):
        checked(**options)


def test_a_credentials_file_without_a_user_is_refused_and_not_quoted(tmp_path):
    (tmp_path / "login").write_text("hunter2")
    with pytest.raises(BadSetting, match="must hold user:password") as failure:
        checked(eureka_credentials_file=str(tmp_path / "login"))
    assert "hunter2" not in str(failure.value)
