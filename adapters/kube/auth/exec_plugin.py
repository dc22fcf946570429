"""A kubeconfig's `exec`: a program that prints credentials, in client-go's protocol."""

import base64
import json
import math
import os
import re
import selectors
import shutil
import subprocess
import time
from datetime import datetime
from typing import NamedTuple

from adapters.core.errors import BadSetting
from adapters.core.redaction import redacted, register_secret
from adapters.kube.auth.kubeconfig import Cluster
from adapters.kube.auth.kubeconfig_file import Fields, read_bytes
from adapters.kube.resource import Json

TIMEOUT = 60.0
TERMINAL_TIMEOUT = 300.0  # Somebody may be logging in.
MAX_OUTPUT_BYTES = 1024 * 1024

_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_SECRET_VARIABLE = re.compile("(SECRET|TOKEN|PASSWORD|KEY)$", re.IGNORECASE)
_STDIN, _STDERR = 0, 2


class ExecCredential(NamedTuple):
    """What a credential plugin printed: a token, or a certificate with its key."""

    token: str
    certificate: bytes
    key: bytes
    expires_at: float  # On the wall clock.


class ExecPlugin:
    """A credential plugin, ready to run.

    Making one checks its fields and runs nothing. Every fault raises BadSetting.
    """

    def __init__(self, fields: Fields, cluster: Cluster) -> None:
        self._version = fields.text("apiVersion")
        if self._version not in _VERSIONS:
            raise BadSetting(f"apiVersion of {fields.label} must be {' or '.join(_VERSIONS)}")
        self._environment = dict(os.environ)
        for variable in fields.maps("env"):
            name, value = variable.text("name"), variable.text("value")
            if not name or "=" in name:
                raise BadSetting(f"each of env of {fields.label} needs a name and a value")
            if value and _SECRET_VARIABLE.search(name):
                register_secret(value)
            self._environment[name] = value
        self._command = [_program(fields), *fields.texts("args")]
        self._spec: Json = {"interactive": _is_interactive(fields)}
        if fields.flag("provideClusterInfo"):
            self._spec["cluster"] = _cluster_info(cluster)

    def run(self) -> ExecCredential:
        output = self._output()
        try:
            printed = json.loads(output)
            if printed.get("apiVersion", self._version) != self._version:
                raise BadSetting(f"its credential plugin did not answer in {self._version}")
            status = printed["status"]
            expiry = status.get("expirationTimestamp")
            credential = ExecCredential(
                (status.get("token") or "").strip(),
                (status.get("clientCertificateData") or "").encode(),
                (status.get("clientKeyData") or "").encode(),
                datetime.fromisoformat(expiry).timestamp() if expiry else math.inf,
            )
        except (ValueError, LookupError, TypeError, AttributeError):
            raise BadSetting("its credential plugin did not print an ExecCredential") from None
        if bool(credential.certificate) != bool(credential.key) or not any(credential[:2]):
            raise BadSetting("its credential plugin gave no token, nor a certificate with its key")
        return credential

    def _output(self) -> bytes:
        request = {"apiVersion": self._version, "kind": "ExecCredential", "spec": self._spec}
        on_terminal = os.isatty(_STDERR)  # Where a plugin shows its login prompt.
        timeout = TERMINAL_TIMEOUT if on_terminal else TIMEOUT
        with subprocess.Popen(
            self._command,
            env={**self._environment, "KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if self._spec["interactive"] else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if on_terminal else subprocess.PIPE,
        ) as process:
            try:
                output, *errors = _communicate(process, time.monotonic() + timeout)
            except subprocess.TimeoutExpired:
                raise BadSetting(f"its credential plugin did not end in {timeout:g} s") from None
            finally:
                process.kill()
        if process.returncode:
            said = " ".join(redacted(b"".join(errors).decode(errors="replace")).split())[-300:]
            failure = f"its credential plugin failed with status {process.returncode}"
            raise BadSetting(f"{failure}: {said}" if said else failure)
        return output


def _communicate(process: subprocess.Popen[bytes], deadline: float) -> list[bytes]:
    """Like `Popen.communicate`, but bounded, and not held up by a child that the plugin leaves."""
    outputs = {pipe.fileno(): b"" for pipe in (process.stdout, process.stderr) if pipe}
    with selectors.DefaultSelector() as selector:
        for pipe in outputs:
            selector.register(pipe, selectors.EVENT_READ)
        while selector.get_map() and time.monotonic() < deadline:
            has_ended = process.poll() is not None
            ready = selector.select(0 if has_ended else 0.1)
            if has_ended and not ready:
                break
            for key, _ in ready:
                if not (chunk := os.read(key.fd, 65536)):
                    selector.unregister(key.fd)
                outputs[key.fd] += chunk
                if len(outputs[key.fd]) > MAX_OUTPUT_BYTES:
                    limit = MAX_OUTPUT_BYTES >> 20
                    raise BadSetting(f"its credential plugin printed more than {limit} MiB")
    process.wait(deadline - time.monotonic())
    return list(outputs.values())


def _program(fields: Fields) -> str:
    if not (command := fields.text("command")):
        raise BadSetting(f"{fields.label} has no command")
    if os.sep in command:
        command = str(fields.file("command"))
    if not shutil.which(command):
        hint = " ".join(fields.text("installHint").split())
        raise BadSetting(f"its credential plugin {command} is not installed{hint and f' ({hint})'}")
    return command


def _is_interactive(fields: Fields) -> bool:
    mode = fields.text("interactiveMode") or "IfAvailable"
    if mode not in ("Never", "IfAvailable", "Always"):
        raise BadSetting(f"interactiveMode of {fields.label} must be Never, IfAvailable or Always")
    if mode == "Always" and not os.isatty(_STDIN):
        raise BadSetting(f"{fields.label} has interactiveMode Always, and there is no terminal")
    return mode != "Never" and os.isatty(_STDIN)


def _cluster_info(cluster: Cluster) -> Json:
    optional = {
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure,
        "certificate-authority-data": base64.b64encode(
            read_bytes(cluster.authority or b"")
        ).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    given = {key: value for key, value in optional.items() if value}
    return {"server": cluster.server, **given, "config": cluster.exec_config}
