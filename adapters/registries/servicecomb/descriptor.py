"""ServiceComb's options, and how its client, target and reader are made from them."""

import re
from dataclasses import dataclass

from adapters.core.coroutines import run_sync
from adapters.core.errors import BadSetting
from adapters.core.model import OwnerMark
from adapters.core.options import Parsed, option
from adapters.core.write_fence import WriteFence
from adapters.http import SecretFile, Tls
from adapters.registries.descriptor import Intervals, RegistryDescriptor
from adapters.registries.servicecomb.client import Account, ServiceCombClient
from adapters.registries.servicecomb.reader import ServiceCombReader
from adapters.registries.servicecomb.registry import (
    DEFAULT_VERSION,
    MAX_WORKERS,
    NAME,
    ServiceCombRegistry,
    ping,
)

_ENVIRONMENTS = ("development", "testing", "acceptance", "production")
_VERSION = re.compile(r"[0-9]{1,5}(\.[0-9]{1,5}){0,3}")
_MAX_VERSION_PART = 32767


def _name(text: str) -> str:
    if not NAME.fullmatch(text):
        raise ValueError(
            f"{text!r} cannot be used: write up to 128 letters, digits and inner '-', '_' or '.'"
        )
    return text


def _version(text: str) -> str:
    if not _VERSION.fullmatch(text) or max(map(int, text.split("."))) > _MAX_VERSION_PART:
        raise ValueError(
            f"{text!r} is not a version: write one to four numbers up to "
            f"{_MAX_VERSION_PART}, like 1.0.0"
        )
    return text


def _environment(text: str) -> str:
    if text and text.lower() not in _ENVIRONMENTS:
        raise ValueError(f"{text!r} is not one of {', '.join(_ENVIRONMENTS)}")
    return text.lower()


_NAME = Parsed("name", _name)


@dataclass(frozen=True)
class ServiceCombDescriptor(RegistryDescriptor[ServiceCombClient]):
    """ServiceComb's service-center, for --to-servicecomb and --from-servicecomb."""

    name = "servicecomb"
    title = "ServiceComb"
    position = 3

    to_servicecomb: str | None = option(
        "Mirror Kubernetes to this service-center, like http://host:30100.", metavar="URL"
    )
    from_servicecomb: str | None = option("Import this service-center's services.", metavar="URL")
    servicecomb_project: str = option("The project in its paths.", default="default", type=_NAME)
    servicecomb_domain: str = option("The domain, or tenant.", default="default", type=_NAME)
    servicecomb_environment: str = option(
        f"The one to write to and import: {', '.join(_ENVIRONMENTS)}. Default: the unnamed one.",
        default="",
        type=Parsed("name", _environment),
    )
    servicecomb_app: str = option("The app to register under.", default="default", type=_NAME)
    servicecomb_version: str = option(
        "The service version to register under.",
        default=DEFAULT_VERSION,
        type=Parsed("version", _version),
    )
    servicecomb_user: str | None = option("The account to log in as.", metavar="NAME")
    servicecomb_password_file: str | None = option(
        "Holds its password; read again at each login.", metavar="FILE"
    )
    servicecomb_ca_file: str | None = option("The CA of its certificate.", metavar="FILE")
    servicecomb_cert_file: str | None = option("A client certificate.", metavar="FILE")
    servicecomb_key_file: str | None = option("That certificate's key.", metavar="FILE")

    def client(self, url: str, option: str, fence: WriteFence) -> ServiceCombClient:
        files = (self.servicecomb_ca_file, self.servicecomb_cert_file, self.servicecomb_key_file)
        return ServiceCombClient(
            url,
            option=option,
            fence=fence,
            project=self.servicecomb_project,
            domain=self.servicecomb_domain,
            account=self._account(),
            tls=Tls("--servicecomb", *files),
            connections=MAX_WORKERS + 4,  # The listing, lookups and pings need theirs too.
        )

    def target(
        self, client: ServiceCombClient, mark: OwnerMark, intervals: Intervals
    ) -> ServiceCombRegistry:
        return ServiceCombRegistry(
            client,
            mark,
            app=self.servicecomb_app,
            environment=self.servicecomb_environment,
            version=self.servicecomb_version,
            heartbeat=intervals.heartbeat,
            resync=intervals.resync,
        )

    def listed_as(self, name: str) -> tuple[str, str]:
        return self.servicecomb_app, name

    def reader(self, client: ServiceCombClient, interval: float) -> ServiceCombReader:
        return ServiceCombReader(client, interval, self.servicecomb_environment)

    def ping(self, client: ServiceCombClient) -> None:
        run_sync(ping(client))

    def _account(self) -> Account | None:
        user, file = self.servicecomb_user, self.servicecomb_password_file
        if user and file:
            return Account(user, SecretFile(file, "--servicecomb-password-file"))
        if user or file:
            raise BadSetting("--servicecomb-user and --servicecomb-password-file need each other")
        return None
