"""What a list of kubeconfig files means: they are merged, and one context is chosen, as by kubectl.

Only that context's cluster and user are checked. A fault raises BadSetting, or OSError for a file.
"""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from adapters.core.errors import BadSetting
from adapters.core.redaction import register_secret
from adapters.kube.auth import kubeconfig_file
from adapters.kube.auth.kubeconfig_file import Fields, Pem, read_bytes

_KNOWN_FIELDS = {
    "context": "cluster user namespace extensions",
    "cluster": "server tls-server-name insecure-skip-tls-verify certificate-authority "
    "certificate-authority-data proxy-url disable-compression extensions",
    "user": "client-certificate client-certificate-data client-key client-key-data token tokenFile "
    "as as-uid as-groups as-user-extra username password auth-provider exec extensions",
    "exec": "command args env apiVersion installHint provideClusterInfo interactiveMode",
}
_EXEC_EXTENSION = "client.authentication.k8s.io/exec"


@dataclass(frozen=True, repr=False)
class Cluster:
    """A kubeconfig's `cluster`: the API server's address and how to reach it."""

    server: str = ""
    authority: Pem | None = None  # Default: the system's.
    tls_server_name: str = ""
    insecure: bool = False
    proxy_url: str = ""  # Default: the environment's.
    disable_compression: bool = False
    exec_config: object = None  # For a credential plugin, which alone knows what it means.


@dataclass(frozen=True, repr=False)
class User:
    """A kubeconfig's `user`: credentials, or the way to get them."""

    name: str = ""
    token: str = ""
    token_file: Path | None = None
    username: str = ""
    password: str = ""
    certificate: Pem | None = None
    key: Pem | None = None
    plugin: Fields | None = None
    auth_provider: Fields | None = None

    def current_token(self) -> str:
        """The token in `tokenFile` if that can be read, else `token`."""
        if self.token_file:
            with contextlib.suppress(OSError) if self.token else contextlib.nullcontext():
                found = read_bytes(self.token_file).decode("utf-8-sig", "replace").strip()
                if not (found or self.token):
                    raise BadSetting(f"{self.token_file} is empty")
                return found or self.token
        return self.token


@dataclass(frozen=True, repr=False)
class KubeContext:
    """A kubeconfig's `context`, with its cluster and user looked up."""

    name: str = ""
    namespace: str = ""
    cluster: Cluster = field(default_factory=Cluster)
    user: User = field(default_factory=User)
    impersonation: Sequence[tuple[str, str]] = ()  # Headers; a name may repeat.
    missing_user: str = ""  # Named by the context, and defined in no file.
    unknown_fields: Sequence[str] = ()


def load(paths: Sequence[Path], name: str | None, *, needs_server: bool) -> KubeContext:
    """The context of that name, or with None the current one."""
    files = [kubeconfig_file.read(path) for path in paths]
    contexts, clusters, users = (_merged(files, kind) for kind in ("context", "cluster", "user"))
    if name is None:
        name = next(filter(None, (file.text("current-context") for file in files)), "")
    if not (name or needs_server):
        return KubeContext()
    if not any(file.values for file in files):
        raise BadSetting("it is empty")
    if name not in contexts:
        lack = f"context {name!r}" if name else "current context"
        known = ", ".join(sorted(contexts)) or "none"
        raise BadSetting(f"it has no {lack} (--context may be: {known})")

    def body(kind: str, entries: dict[str, Fields], key: str) -> Fields:
        entry = entries.get(key) or Fields(None, "", paths[0])
        if kind not in entry and entry.values.keys() - {"name", kind}:
            raise BadSetting(f"the fields of {kind} {key!r} must be indented under `{kind}:`")
        return Fields(entry.values.get(kind), f"{kind} {key!r}", entry.path)

    context = body("context", contexts, name)
    cluster_name, user_name = context.text("cluster"), context.text("user")
    cluster, user = body("cluster", clusters, cluster_name), body("user", users, user_name)
    if needs_server and not cluster.text("server"):
        fault = "has no server" if cluster_name in clusters else "is not defined"
        raise BadSetting(f"{cluster.label} of {context.label} {fault}")
    return KubeContext(
        name,
        context.text("namespace"),
        _cluster(cluster),
        _user(user_name, user),
        list(_impersonation(user)),
        missing_user="" if user_name in users else user_name,
        unknown_fields=list(
            _unknown(context=context, cluster=cluster, user=user, exec=user.map("exec"))
        ),
    )


def _merged(files: Sequence[Fields], kind: str) -> dict[str, Fields]:
    """The first file to define a name gives the whole entry."""
    return {name: e for file in reversed(files) for name, e in file.named(f"{kind}s").items()}


def _cluster(fields: Fields) -> Cluster:
    extension = fields.named("extensions").get(_EXEC_EXTENSION)
    cluster = Cluster(
        fields.text("server"),
        fields.pem("certificate-authority"),
        fields.text("tls-server-name"),
        fields.flag("insecure-skip-tls-verify"),
        fields.text("proxy-url"),
        fields.flag("disable-compression"),
        extension.values.get("extension") if extension else None,
    )
    if cluster.insecure and cluster.authority:
        raise BadSetting(
            f"{fields.label} has both a certificate-authority and insecure-skip-tls-verify"
        )
    return cluster


def _user(name: str, fields: Fields) -> User:
    user = User(
        name,
        fields.text("token").strip(),
        fields.file("tokenFile"),
        fields.text("username"),
        fields.text("password"),
        fields.pem("client-certificate"),
        fields.pem("client-key"),
        fields.map("exec") if "exec" in fields else None,
        fields.map("auth-provider") if "auth-provider" in fields else None,
    )
    for secret in filter(None, (user.token, user.password)):
        register_secret(secret)
    if (user.token or user.token_file) and (user.username or user.password):
        raise BadSetting(f"{fields.label} has both a token and a username or password")
    if user.password and not user.username:
        raise BadSetting(f"{fields.label} has a password but no username")
    if bool(user.certificate) != bool(user.key):
        raise BadSetting(f"{fields.label} needs both client-certificate and client-key")
    if user.plugin and user.auth_provider:
        raise BadSetting(f"{fields.label} has both exec and auth-provider")
    return user


def _impersonation(user: Fields) -> Iterator[tuple[str, str]]:
    name, uid, extra = user.text("as"), user.text("as-uid"), user.map("as-user-extra")
    headers = [("User", name)] if name else []
    headers += [("Uid", uid)] if uid else []
    headers += [("Group", group) for group in user.texts("as-groups")]
    for key in extra.values:
        headers += [(f"Extra-{quote(str(key), safe='')}", value) for value in extra.texts(key)]
    if headers and not name:
        raise BadSetting(f"{user.label} has as-uid, as-groups or as-user-extra without `as`")
    for suffix, value in headers:
        if not value.isprintable() or (suffix == "User" and not value.strip()):
            raise BadSetting(f"{user.label} impersonates a blank name, or one with a line break")
        yield f"Impersonate-{suffix}", value.encode().decode("latin-1")  # Sent as UTF-8.


def _unknown(**entries: Fields) -> Iterator[str]:
    for kind, fields in entries.items():
        for key in map(str, fields.values):
            if key not in _KNOWN_FIELDS[kind].split():
                # In `{token:abc}`, which lacks a space, the secret is part of the key.
                yield f"{re.split('[^A-Za-z_-]', key)[0]} of {fields.label}"
