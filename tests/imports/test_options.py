import click
import pytest

from actors.app.flows.imports import ImportSettings
from adapters.core.errors import BadSetting

SPECIAL = ("8.8.0.0/16", "10.0.0.0/7", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/8", "fe80::/64")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--import-host-template", "{name}.{zone}"], "{name}.vm.internal"),
        (["--import-as", "service", "--import-host-template", "{name}"], "--import-host-template"),
        (["--import-as", "service", "--import-shape", "servicecomb-bridge"], "--import-shape"),
        (["--import-alias", "orders"], "is not NAME=ALIAS"),
        (["--import-alias", "a=Order_Service"], "cannot name a Service"),
        (["--import-alias", "a=" + "x" * 64], "up to 63"),
        (["--import-alias", "a=b-0123456789"], "ends like the hashed names"),
        (["--import-alias", "a=x", "--import-alias", "A=y"], "both x and y"),
        (["--import-alias", "a=x", "--import-alias", "b=x"], "gives x to both 'a' and 'b'"),
        (["--import-port", "80"], "http=80"),
        (["--import-port", "http=80", "--import-port", "grpc=80"], "two protocols"),
        (["--import-address-range", "244.0.0.1/8"], "host bits"),
        (["--import-address-range", "244.0.0.1"], "one address"),
        (["--import-address-range", "none"], "CIDR"),
        (["--import-address-range", "240.0.0.0/4"], "istiod"),
        (["--import-address-range", "2001:2::/64"], "istiod"),
        *((["--import-address-range", text], "public or special") for text in SPECIAL),
        (["--import-address-range=10.0.0.0/24", "--import-address-range=10.1.0.0/24"], "family"),
        (["--import-export-to", "*,shop"], "alone"),
        (["--import-export-to", "a_b"], "a_b"),
        (["--import-region", "eu/eu-1"], "topology.kubernetes.io/region"),
        (["--import-as", "service", "--import-region", "eu"], "--import-region"),
        (["--import-as", "service", "--import-export-to", "."], "--import-export-to"),
        (["--import-as", "service", "--import-address-range", "10.0.0.0/8"], "ServiceEntries"),
    ],
)
def test_options_that_cannot_work_are_refused_with_the_mend(options, named):
    command = click.Command("svcmirror", params=ImportSettings.options())
    with pytest.raises((BadSetting, click.BadParameter)) as refusal:
        ImportSettings(**command.make_context("svcmirror", options).params)
    assert named in str(refusal.value)
