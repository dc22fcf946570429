"""What istiod would do, written from its source: no istiod runs in the tests."""

import base64
import hmac
import json

from tests.transcoding.workloads import deployment_of

_KEY = b"a key that is long enough for HS256"
_ISSUER = "https://issuer.invalid"


def filters_for(pod, envoy_filters):
    """The names of those that patch its sidecar: see `proxyMatch` and the injection template."""
    namespace, labels = pod["metadata"]["namespace"], pod["metadata"]["labels"]
    owner = f"kubernetes://apis/apps/v1/namespaces/{namespace}/deployments/{deployment_of(pod)}"
    return {
        each["metadata"]["name"]
        for each in envoy_filters
        for patch in each["spec"]["configPatches"]
        if each["spec"]["workloadSelector"]["labels"].items() <= labels.items()
        and patch["match"].get("proxy", {}).get("metadata", {}).items() <= {("OWNER", owner)}
    }


def deny(path_prefix):
    return _filter("rbac", "RBAC", rules=_rules("DENY", path_prefix, {"any": True}))


def allow_with_token(path_prefix):
    """A RequestAuthentication, and an ALLOW policy that asks for a request principal."""
    keys = {"keys": [{"kty": "oct", "alg": "HS256", "k": _encoded(_KEY)}]}
    provider = {
        "issuer": _ISSUER,
        "local_jwks": {"inline_string": json.dumps(keys)},
        "payload_in_metadata": "payload",
    }
    optional = {"requires_any": {"requirements": [{"provider_name": "p"}, {"allow_missing": {}}]}}
    rules = [{"match": {"prefix": "/"}, "requires": optional}]
    issuer = {
        "filter": "envoy.filters.http.jwt_authn",
        "path": [{"key": "payload"}, {"key": "iss"}],
        "value": {"string_match": {"exact": _ISSUER}},
    }
    return [
        _filter("jwt_authn", "JwtAuthentication", providers={"p": provider}, rules=rules),
        _filter("rbac", "RBAC", rules=_rules("ALLOW", path_prefix, {"metadata": issuer})),
    ]


def token():
    parts = ({"alg": "HS256"}, {"iss": _ISSUER, "sub": "ann"})
    signed = ".".join(_encoded(json.dumps(part).encode()) for part in parts)
    return f"{signed}.{_encoded(hmac.digest(_KEY, signed.encode(), 'sha256'))}"


def custom(path_prefix):
    """A CUSTOM policy: RBAC only marks a request, and ext_authz asks about those that are marked.

    Its provider is the test's gRPC server, which has no such service and so allows nothing.
    """
    marked = {
        "filter": "envoy.filters.http.rbac",
        "path": [{"key": "istio_ext_authz_shadow_effective_policy_id"}],
        "value": {"string_match": {"exact": "policy"}},
    }
    rules = _rules("DENY", path_prefix, {"any": True})
    provider = {"envoy_grpc": {"cluster_name": "grpc"}}
    return [
        _filter("rbac", "RBAC", shadow_rules=rules, shadow_rules_stat_prefix="istio_ext_authz_"),
        _filter("ext_authz", "ExtAuthz", grpc_service=provider, filter_enabled_metadata=marked),
    ]


def grpc_web():
    return _filter("grpc_web", "GrpcWeb")


def _rules(action, path_prefix, principal):
    permission = {"url_path": {"path": {"prefix": path_prefix}}}
    policy = {"permissions": [permission], "principals": [principal]}
    return {"action": action, "policies": {"policy": policy}}


def _filter(name, message, **config):
    kind = f"type.googleapis.com/envoy.extensions.filters.http.{name}.v3.{message}"
    return {"name": f"envoy.filters.http.{name}", "typed_config": {"@type": kind, **config}}


def _encoded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
