import click
import pytest

from actors.flows.imports import ImportSettings
from adapters.errors import BadSetting


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--import-host-template", "{name}.{zone}"], "{name}.vm.internal"),
        (["--import-as", "service", "--import-host-template", "{name}"], "--import-host-template"),
        (["--import-as", "service", "--import-shape", "servicecomb-bridge"], "--import-shape"),
        (["--import-port", "80"], "http=80"),
        (["--import-port", "http=80", "--import-port", "grpc=80"], "two protocols"),
    ],
)
def test_options_that_cannot_work_are_refused_with_the_mend(options, named):
    command = click.Command("svcmirror", params=ImportSettings.options())
    with pytest.raises((BadSetting, click.BadParameter)) as refusal:
        ImportSettings(**command.make_context("svcmirror", options).params)
    assert named in str(refusal.value)
