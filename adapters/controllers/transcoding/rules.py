"""Finds the HTTP rules that Envoy refuses.

Istio passes a filter on unread, and a sidecar that refuses one rejects its whole listener.
"""

import re
from typing import Any

from google.protobuf.descriptor import Descriptor, MethodDescriptor

_HTTP_BODY = "google.api.HttpBody"

# The grammar in google/api/http.proto, as leniently as Envoy reads it.
_LITERAL = r"[^/:}]+"
_PLAIN = r"(?:\*\*|\*|[^/:{}*][^/:}]*)"
_VARIABLE = rf"\{{[^.=}}]+(?:\.[^.=}}]+)*(?:=({_PLAIN}(?:/{_PLAIN})*))?\}}"
_SEGMENT = re.compile(rf"/(?:({_PLAIN})|{_VARIABLE})")
_TEMPLATE = re.compile(rf"/|(?:{_SEGMENT.pattern})+(?::{_LITERAL})?")


def fault_in(rule: Any, method: MethodDescriptor) -> str | None:
    """What is wrong with a method's `google.api.http` option, if anything."""
    if rule.body not in ("", "*") and not _resolve(method.input_type, rule.body):
        return f"its body {rule.body!r} is no field of {method.input_type.full_name}"
    if rule.response_body not in ("", "*"):
        field = _resolve(method.output_type, rule.response_body)
        if not (field and field.message_type and field.message_type.full_name == _HTTP_BODY):
            return f"its response_body {rule.response_body!r} is no field of type {_HTTP_BODY}"
    return next((f"{path!r} is not a path template" for path in _bad_paths(rule)), None)


def _bad_paths(rule: Any) -> list[str]:
    paths = [path for binding in rule.additional_bindings for path in _bad_paths(binding)]
    if verb := rule.WhichOneof("pattern"):
        path = rule.custom.path if verb == "custom" else getattr(rule, verb)
        if not _is_template(path):
            paths.append(path)
    return paths


def _is_template(path: str) -> bool:
    if not _TEMPLATE.fullmatch(path):
        return False
    parts = "/".join(plain or bound or "*" for plain, bound in _SEGMENT.findall(path)).split("/")
    after_any_depth = parts[parts.index("**") + 1 :] if "**" in parts else []
    return {"*", "**"}.isdisjoint(after_any_depth)


def _resolve(message: Descriptor | None, path: str) -> Any:
    field = None
    for name in path.split("."):
        fields = message.fields if message else ()
        field = next((each for each in fields if name in (each.name, each.json_name)), None)
        if field is None:
            return None
        message = field.message_type
    return field
