"""`svcmirror grpc-filter`: the transcoder for one gRPC server, with no cluster."""

import json
from collections.abc import Callable
from typing import Any

import click
import yaml
from click.core import ParameterSource

from actors.app.settings import DNS_LABEL
from actors.cli.strict import StrictCommand
from adapters.controllers.transcoding import envoy, require_extra
from adapters.controllers.transcoding.annotations import (
    Exposure,
    parse_prefix,
    parse_services,
    parse_types,
)
from adapters.controllers.transcoding.channel import Address, ChannelConfig, Security
from adapters.core.errors import BadSetting, Rejected
from adapters.core.options import DURATION, Parsed
from adapters.kube.resource import Json

_ADDRESS = Parsed("HOST:PORT", Address.parse)
_SERVICES = Parsed("names", parse_services)
_FORMATS_THAT_USE = {
    **dict.fromkeys(("app", "namespace", "selector", "port", "deployment", "grpc_web"), ("istio",)),
    **dict.fromkeys(
        ("output", "json_errors", "ignore_unknown_query_parameters", "query_param_unescape_plus"),
        ("istio", "envoy"),
    ),
    "listen": ("envoy",),
}


def _parse_labels(text: str) -> dict[str, str]:
    pairs = [part.strip().partition("=") for part in text.split(",")]
    if not all(key and equals for key, equals, _ in pairs):
        raise ValueError(f"{text!r} is not a list of labels: write it like app=cart,tier=api")
    return {key: value for key, _, value in pairs}


def _switch(*names: str, help: str) -> Callable[[Any], Any]:
    return click.option(*names, is_flag=True, help=help)


@click.command(
    "grpc-filter", cls=StrictCommand, short_help="Print the gRPC-to-JSON filter for one server."
)
@click.argument("address", type=_ADDRESS, metavar="HOST:PORT")
@click.option(
    "--format",
    "shape",
    type=click.Choice(["istio", "envoy", "protoset"]),
    default="istio",
    show_default=True,
    help="An EnvoyFilter, a whole Envoy configuration, or the binary descriptor set.",
)
@click.option(
    "-o", "--output", type=click.Choice(["yaml", "json"]), default="yaml", show_default=True
)
@click.option(
    "--http-path-prefix",
    type=Parsed("path", parse_prefix),
    default="",
    help="Put before the path of each method that has no HTTP rule.",
)
@click.option("--include-grpc-services", type=_SERVICES, default="", help="Expose only these.")
@click.option("--exclude-grpc-services", type=_SERVICES, default="", help="Expose all but these.")
@_switch("--json-errors", help="Give a failed call a JSON body.")
@click.option(
    "--any-types",
    type=Parsed("names", parse_types),
    default="",
    help="Further messages that an Any may hold.",
)
@_switch("--ignore-unknown-query-parameters", help="Transcode a request that has some.")
@_switch("--query-param-unescape-plus", help="Read + in a query value as a space.")
@_switch("-p", "--plaintext", "--grpc-plaintext", help="Never try TLS.")
@_switch("--grpc-tls", help="Never try plaintext.")
@click.option("--grpc-ca-file", metavar="FILE", help="Trust these authorities; implies --grpc-tls.")
@click.option("--grpc-server-name", metavar="NAME", default="", help="The certificate's name.")
@click.option("--authority", metavar="HOST", default="", help="For a proxy that routes by host.")
@click.option("--grpc-timeout", type=DURATION, default="10s", show_default=True)
@click.option(
    "--app", type=DNS_LABEL, default="grpc", show_default=True, help="istio: the workload's name."
)
@click.option("-n", "--namespace", type=DNS_LABEL, help="istio: the workload's namespace.")
@click.option(
    "--selector", type=Parsed("labels", _parse_labels), help="istio: its Pods. Default: app=<app>."
)
@_switch("--deployment", help="istio: <app> is a Deployment; leave out other owners' Pods.")
@_switch("--grpc-web", help="istio: their Service's port is named grpc-web.")
@click.option(
    "--port", type=click.IntRange(1, 65535), help="istio: their port. Default: the address's."
)
@click.option(
    "--listen",
    type=_ADDRESS,
    default="127.0.0.1:9999",
    show_default=True,
    help="envoy: where it serves.",
)
def grpc_filter(address: Address, shape: str, output: str, **given: Any) -> None:
    """Reflect on the gRPC server at HOST:PORT, and print what makes it answer HTTP/JSON.

    \b
      svcmirror grpc-filter localhost:9090 --app cart -n shop
    """
    source_of = click.get_current_context().get_parameter_source
    for name, shapes in _FORMATS_THAT_USE.items():
        if shape not in shapes and source_of(name) is ParameterSource.COMMANDLINE:
            raise BadSetting(f"--format {shape} has no use for --{name.replace('_', '-')}: drop it")
    try:
        printed = _render(address, shape, output, given)
    except BadSetting as error:
        raise click.UsageError(str(error)) from None
    except Rejected as error:
        raise click.ClickException(f"{error}: {error.problem.mend}") from None
    click.echo(printed, nl=False)


def _render(address: Address, shape: str, output: str, given: dict[str, Any]) -> str | bytes:
    require_extra("grpc-filter")
    from adapters.controllers.transcoding.descriptors import describe_api

    if given["include_grpc_services"] and given["exclude_grpc_services"]:
        raise BadSetting("give --include-grpc-services or --exclude-grpc-services, not both")
    if given["deployment"] and not given["namespace"]:
        raise BadSetting("--deployment needs --namespace: a sidecar's owner is named by both")
    security = Security.of(
        plaintext=given["plaintext"], tls=given["grpc_tls"], ca_file=given["grpc_ca_file"]
    )
    if shape == "envoy":
        if not security.plaintext:
            raise BadSetting("--format envoy proxies in plaintext: drop the TLS options")
        security = Security(tls=False)
    exposure = Exposure(
        port=given["port"] or address.port,
        prefix=given["http_path_prefix"],
        include=given["include_grpc_services"],
        exclude=given["exclude_grpc_services"],
        json_errors=given["json_errors"],
        ignore_unknown_query_parameters=given["ignore_unknown_query_parameters"],
        query_param_unescape_plus=given["query_param_unescape_plus"],
        any_types=given["any_types"],
    )
    config = ChannelConfig(address, security, given["authority"], given["grpc_server_name"])
    api = describe_api(config, exposure, given["grpc_timeout"])
    if shape == "protoset":
        return api.descriptors
    if shape == "envoy":
        document = envoy.bootstrap(envoy.transcoder(api, exposure), given["listen"], address)
    else:
        # Without transflect's label and annotations, or the daemon would take it over.
        metadata = {"name": given["app"] + envoy.NAME_SUFFIX, "namespace": given["namespace"]}
        document = {
            "apiVersion": envoy.API_VERSION,
            "kind": envoy.KIND,
            "metadata": {key: value for key, value in metadata.items() if value},
            "spec": _filter_spec(api, exposure, given),
        }
    # Not redacted: this command holds no secret, and Envoy refuses descriptors with a part hidden.
    if output == "json":
        return json.dumps(document, indent=2) + "\n"
    return yaml.safe_dump(document, sort_keys=False)


def _filter_spec(api: envoy.Api, exposure: Exposure, given: dict[str, Any]) -> Json:
    selector = given["selector"] or {"app": given["app"]}
    owner = envoy.sidecar_owner(given["namespace"], given["app"]) if given["deployment"] else ""
    return envoy.filter_spec(api, exposure, selector, envoy.Sidecars(owner, given["grpc_web"]))
